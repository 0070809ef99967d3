"""Tracing an op's kernel to StableHLO, once for each distinct use."""

from __future__ import annotations

import contextlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.mlir import ir as mlir_ir

from tfbridge.dialects import func
from tfbridge.dialects.tf.calling import NUMPY_FAULTS, Invalid, NotSupported, OpFunction
from tfbridge.dialects.tfbridge import CHECK, DETAIL_LIMIT, PASSED
from tfbridge.formats.real_mlir import flattened_main, from_real, real_context
from tfbridge.ir import (
    Array,
    Block,
    Builder,
    DenseElements,
    Operation,
    Type,
    Value,
    attribute_key,
    erase_dead_ops,
    lookup_symbol,
    symbol_uses,
)
from tfbridge.kernels.interpreter import call_kernel
from tfbridge.kernels.jax_registry import Check, collecting_checks

# JAX calls LAPACK and the like for other platforms; for this one it writes plain StableHLO.
PORTABLE_PLATFORM = "tpu"
_REMEMBERED_TRACES = 4096


@dataclass(frozen=True)
class Traced:
    """`body` takes the operands that are not constant, and returns results, then checks."""

    body: Block
    messages: Sequence[str] = ()

    @property
    def result_types(self) -> list[Type]:
        types = self.body.terminator.operand_types
        return types[: len(types) - len(self.messages)]

    def splice(self, b: Builder, operands: Sequence[Value]) -> list[Value]:
        mapping: dict[Value, Value] = dict(zip(self.body.arguments, operands, strict=True))
        for op in self.body.without_terminator:
            copy = b.clone(op, mapping)
            for each in (copy, *copy.walk()):
                each.location = b.location
        returned = [mapping[value] for value in self.body.terminator.operands]
        count = len(self.result_types)
        for outcome, message in zip(returned[count:], self.messages, strict=True):
            b.create(CHECK, [outcome], (), {"message": message})
        return returned[:count]


_traces: OrderedDict[Hashable, Traced] = OrderedDict()
_traces_lock = threading.Lock()


@contextlib.contextmanager
def kernel_settings() -> Iterator[None]:
    """What kernels assume of JAX, whatever the user has configured."""
    with (
        jax.enable_x64(True),
        jax.numpy_rank_promotion("allow"),
        jax.numpy_dtype_promotion("standard"),
    ):
        yield


def trace(
    op: Operation, kernel: OpFunction, types: Sequence[Type], constants: Mapping[int, Array]
) -> Traced:
    """`types` are the operands' static types, and `constants` the values of the `Const` ones."""
    key = _key(op, kernel, types, constants)
    with _traces_lock:
        if known := _traces.get(key):
            _traces.move_to_end(key)
            return known
    traced = _trace(op, kernel, types, constants)
    with _traces_lock:
        _traces[key] = traced
        if len(_traces) > _REMEMBERED_TRACES:
            _traces.popitem(last=False)
    return traced


def _key(
    op: Operation, kernel: OpFunction, types: Sequence[Type], constants: Mapping[int, Array]
) -> Hashable:
    attributes = {name: each for name, each in op.attributes.items() if name != "device"}
    callees = tuple(str(lookup_symbol(op, reference)) for _, reference in symbol_uses(op))
    values = tuple(DenseElements(array, types[number]) for number, array in constants.items())
    elements = tuple(type.element for type in op.result_types)
    use = op.name, attribute_key(attributes), callees, tuple(types), values, elements
    return kernel, use


def _trace(
    op: Operation, kernel: OpFunction, types: Sequence[Type], constants: Mapping[int, Array]
) -> Traced:
    messages: list[str] = []

    def function(*arrays: jax.Array) -> list[jax.Array]:
        given = iter(arrays)
        operands = [constants[n] if n in constants else next(given) for n in range(len(types))]
        with collecting_checks() as checks:
            results = call_kernel(op, kernel, operands)
        messages[:] = [f"'{op.name}' {each.message}" for each in checks]
        return [*map(jnp.asarray, results), *map(_outcome, checks)]

    dynamic = [type for number, type in enumerate(types) if number not in constants]
    specs = [jax.ShapeDtypeStruct(type.dims, type.dtype) for type in dynamic]
    with kernel_settings(), kernel_faults():
        staged = jax.jit(function, keep_unused=True).trace(*specs)
        lowered = staged.lower(lowering_platforms=(PORTABLE_PLATFORM,))
    return Traced(flattened_main(from_real(lowered.compiler_ir("stablehlo"))), tuple(messages))


def exported(
    function: Callable[..., Any],
    platforms: Sequence[str],
    positional: Sequence[Any],
    named: Mapping[str, Any],
) -> jax.export.Exported:
    """`function` calls kernels, on arguments whose sizes may be symbols."""
    with kernel_settings():
        staged = jax.jit(function, keep_unused=True)
        return jax.export.export(staged, platforms=platforms)(*positional, **named)


def polymorphic_module(function: Callable[..., Any], specs: Sequence[Any]) -> Operation:
    """A module of one function, without JAX's checks that the arguments' sizes agree."""
    text = exported(function, [PORTABLE_PLATFORM], specs, {}).mlir_module()
    with real_context():
        module = from_real(mlir_ir.Module.parse(text))
    main = flattened_main(module).parent_op
    assert main is not None
    for other in func.functions(module):
        if other is not main:
            other.erase()
    for call in main.walk("stablehlo.custom_call"):
        if call.attributes["call_target_name"] == "shape_assertion":
            call.erase()
    erase_dead_ops(main)
    module.attributes.clear()
    return module


@contextlib.contextmanager
def kernel_faults() -> Iterator[None]:
    """JAX and NumPy check the shapes and types that a kernel does not check itself."""
    try:
        yield
    except (*NUMPY_FAULTS, NotImplementedError, MemoryError, jax.errors.JaxRuntimeError) as error:
        reason = str(error).strip().partition("\n")[0]
        kind = Invalid if isinstance(error, NUMPY_FAULTS) else NotSupported
        raise kind(f"cannot work on its operands: {reason}") from error


def _outcome(check: Check) -> jax.Array:
    detail = jnp.clip(jnp.asarray(check.detail).astype(jnp.int64), -DETAIL_LIMIT, DETAIL_LIMIT)
    return jnp.min(jnp.where(check.holds, PASSED, detail), initial=PASSED)
