"""Crossing between our IR and jaxlib's C++ MLIR, by way of the generic form."""

import contextlib
from collections.abc import Iterator
from typing import Any

from jax.extend.mlir import ir as mlir_ir
from jax.extend.mlir import passmanager
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import mlir

from tfbridge.dialects import func
from tfbridge.errors import Error
from tfbridge.ir import (
    Block,
    Builder,
    Operation,
    Parser,
    erase_dead_ops,
    lookup_symbol,
    symbol_uses,
    to_text,
)

RealModule = Any

_CALLEES = {func.CALL: "callee", "stablehlo.composite": "decomposition"}
_LONGEST_COMPLAINT = 600


@contextlib.contextmanager
def real_context() -> Iterator[Any]:
    """A context with JAX's dialects, in which MLIR's complaints become our errors."""
    try:
        with mlir.make_ir_context() as context, mlir_ir.Location.unknown():
            yield context
    except mlir_ir.MLIRError as error:
        raise Error(f"the StableHLO is not valid: {str(error)[:_LONGEST_COMPLAINT]}") from None


def to_real(module: Operation) -> RealModule:
    """Call this inside `real_context`. Parsing verifies the module."""
    return mlir_ir.Module.parse(to_text(module, generic=True))


def from_real(module: RealModule, *, locations: bool = False) -> Operation:
    text = module.operation.get_asm(print_generic_op_form=True, enable_debug_info=locations)
    return Parser(text, unregistered=True).module()


def run_real_passes(module: RealModule, passes: str) -> None:
    stablehlo.register_stablehlo_passes()
    passmanager.PassManager.parse(f"builtin.module({passes})").run(module.operation)


def flattened_main(module: Operation) -> Block:
    """The body of `@main`, with every call in it replaced by what it calls."""
    main = func.main_of(module)
    while calls := list(main.walk(*_CALLEES)):
        for call in calls:
            callee = lookup_symbol(module, call.attributes[_CALLEES[call.name]])
            assert callee is not None
            call.replace(Builder.before(call).clone_block(callee.body, call.operands))
    return main.body


def keep_only_main(module: Operation) -> None:
    """Flattens `@main`, and erases all else but the reducers and comparators that it names."""
    flattened_main(module)
    erase_dead_ops(main := func.main_of(module))
    needed = [main]
    for function in needed:
        callees = {lookup_symbol(module, name) for _, name in symbol_uses(function)}
        needed += [each for each in callees if each is not None and each not in needed]
    for function in func.functions(module):
        if function not in needed:
            function.erase()


def custom_calls_to(target: str, scope: Operation) -> list[Operation]:
    calls = scope.walk("stablehlo.custom_call")
    return [each for each in calls if each.attributes["call_target_name"] == target]
