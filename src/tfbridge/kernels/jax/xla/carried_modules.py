"""The StableHLO that an `XlaCallModule` carries, as jax2tf and Keras on JAX write it."""

from collections.abc import Sequence
from typing import Any

import jax
from jax.extend.mlir import ir as mlir_ir
from jax.extend.mlir import refine_polymorphic_shapes
from jax.extend.mlir.dialects import stablehlo

from tfbridge.dialects import func, tf
from tfbridge.dialects.stablehlo.builder import HloBuilder
from tfbridge.dialects.stablehlo.custom_calls import refuse_microkernel_calls
from tfbridge.dialects.tf.calling import Invalid, NotSupported
from tfbridge.dialects.tf.types import type_of
from tfbridge.errors import plural
from tfbridge.formats.real_mlir import flattened_main, from_real, real_context, to_real
from tfbridge.ir import (
    Block,
    Builder,
    Operation,
    Region,
    Type,
    Value,
    erase_dead_ops,
    insert_symbol,
    lookup_symbol,
    rename_symbol,
    symbol_uses,
    to_bytes,
    unique_symbol_name,
)
from tfbridge.kernels.jax_registry import kernel
from tfbridge.kernels.module_call import call_module

_TOKEN = "!stablehlo.token"
_PLATFORM_NAMES = {"cpu": ("CPU",), "gpu": ("CUDA", "ROCM"), "tpu": ("TPU",)}
_DESCRIPTIVE = ("version", "Sout", "has_token_input_output", "use_shardy_partitioner")


@kernel("XlaCallModule", ignores=_DESCRIPTIVE)
def xla_call_module(
    operands: list[jax.Array],
    *,
    module: str,
    platforms: Sequence[str],
    disabled_checks: Sequence[str],
    _target_platform: str = "cpu",
) -> list[jax.Array]:
    """Symbolic dimensions take their values from the operands' shapes."""
    if not all(isinstance(size, int) for operand in operands for size in operand.shape):
        raise Invalid("needs operands whose sizes are fixed")
    types = [type_of(operand) for operand in operands]  # type: ignore[arg-type]
    with real_context() as context:
        carried = from_real(_read(to_bytes(module), context))
        _wrap(carried, types, _platform_index(platforms, _target_platform))
        try:
            refined = refine_polymorphic_shapes(
                to_real(carried).operation.get_asm(binary=True),
                enable_shape_assertions="shape_assertions" not in disabled_checks,
                validate_static_shapes=True,
            )
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            reason = " ".join(str(error).split())[:400]
            raise Invalid(f"does not accept the shapes of its operands: {reason}") from None
        static = from_real(mlir_ir.Module.parse(refined))
    for op in static.walk("stablehlo.custom_call"):
        if op.attributes["call_target_name"] == "ApproxTopK":
            _sort_exactly(op)
    refuse_microkernel_calls(static)
    return call_module(static, operands)


def _read(data: bytes, context: Any) -> Any:
    try:
        if b"StableHLO" in data[:32] or (data.startswith(b"ML\xefR") and b"\0vhlo\0" in data):
            return stablehlo.deserialize_portable_artifact(context, data)
        return mlir_ir.Module.parse(data)
    except (ValueError, mlir_ir.MLIRError):
        cause = "it is damaged, or from a newer StableHLO than this jaxlib's"
        raise NotSupported(f"carries a module that cannot be read; {cause}") from None


def _platform_index(platforms: Sequence[str], target: str) -> int | None:
    """What a module for several platforms takes first.

    One for other platforms than ours is still tried: plain StableHLO runs anywhere, and XLA names
    any custom call that it lacks.
    """
    ours = _PLATFORM_NAMES[target]
    found = next((number for number, name in enumerate(platforms) if name in ours), 0)
    return found if len(platforms) > 1 else None


def _wrap(module: Operation, types: Sequence[Type], platform_index: int | None) -> None:
    """Gives the module a `@main` that takes just the operands, with their static types."""
    if (inner := lookup_symbol(module, "main")) is None:
        raise Invalid("carries a module that has no function @main")
    rename_symbol(inner, unique_symbol_name(module, "main"))
    main = func.new_function("main", types)
    insert_symbol(module, main)
    b, wanted = HloBuilder.at_end(main.body), list(func.function_type(inner).inputs)
    arguments: list[Value] = []
    if platform_index is not None and wanted:
        arguments.append(b.constant(platform_index, wanted.pop(0)))
    if (count := sum(type.text != _TOKEN for type in wanted)) != len(types):
        raise Invalid(f"has {plural(len(types), 'operand')}, but its module takes {count}")
    operands = iter(main.body.arguments)
    for type in wanted:
        given = b.hlo("create_token", (), type) if type.text == _TOKEN else next(operands)
        if not tf.compatible(given.type, type):
            raise Invalid(f"has an operand of {given.type}, but its module takes {type}")
        arguments.append(given if given.type is type else b.hlo("convert", [given], type))
    results = b.clone_block(inner.body, arguments)
    b.create(func.RETURN, [each for each in results if each.type.text != _TOKEN])
    func.refresh_type(main)
    flattened_main(module)
    erase_dead_ops(main)
    needed = [main]
    for function in needed:  # Custom calls name their reducers and comparators.
        callees = {lookup_symbol(module, name) for _, name in symbol_uses(function)}
        needed += [each for each in callees if each is not None and each not in needed]
    for function in func.functions(module):
        if function not in needed:
            function.erase()


def _sort_exactly(search: Operation) -> None:
    """An approximate search names a function, which could not follow it into another module."""
    b, given = HloBuilder.before(search), search.operands[: len(search.results)]
    comparator = lookup_symbol(search, search.attributes["called_computations"][0])
    assert comparator is not None
    order = Block()
    pairs = [order.add_argument(type) for type in comparator.body.argument_types]
    inside = Builder.at_end(order)
    inside.create("stablehlo.return", inside.clone_block(comparator.body, pairs))
    options = {"dimension": search.attributes["mhlo.backend_config"]["reduction_dim"]}
    types, regions = [each.type for each in given], [Region(order)]
    ordered = b.create("stablehlo.sort", given, types, options | {"is_stable": True}, regions)
    search.replace(
        b.slice(each, [range(size) for size in type.dims])
        for each, type in zip(ordered.results, search.result_types, strict=True)
    )
