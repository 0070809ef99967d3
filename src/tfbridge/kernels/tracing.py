"""Tracing an op's kernel to StableHLO, once for each distinct use."""

from __future__ import annotations

import contextlib
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.errors import InconclusiveDimensionOperation
from jax.extend.mlir import ir as mlir_ir

from tfbridge.dialects import func
from tfbridge.dialects.stablehlo.custom_calls import SHAPE_ASSERTION
from tfbridge.dialects.tf.calling import NUMPY_FAULTS, Invalid, NotSupported, OpFunction
from tfbridge.dialects.tfbridge import CHECK, DETAIL_LIMIT, PASSED
from tfbridge.formats.real_mlir import (
    custom_calls_to,
    flattened_main,
    from_real,
    keep_only_main,
    real_context,
)
from tfbridge.ir import (
    Array,
    Block,
    Builder,
    DenseElements,
    Operation,
    SymbolRef,
    TensorType,
    Type,
    Value,
    attribute_key,
    i32,
    insert_symbol,
    lookup_symbol,
    symbol_uses,
)
from tfbridge.kernels.interpreter import call_kernel
from tfbridge.kernels.jax_registry import Check, collecting_checks
from tfbridge.kernels.symbolic_sizes import size_with

# JAX calls LAPACK and the like for other platforms; for this one it writes plain StableHLO.
PORTABLE_PLATFORM = "tpu"
_REMEMBERED_TRACES = 4096
_REDUCERS = "called_computations"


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
                if _REDUCERS in each.attributes:
                    self._bring_reducers(each)
        returned = [mapping[value] for value in self.body.terminator.operands]
        count = len(self.result_types)
        for outcome, message in zip(returned[count:], self.messages, strict=True):
            b.create(CHECK, [outcome], (), {"message": message})
        return returned[:count]

    def _bring_reducers(self, call: Operation) -> None:
        """JAX writes a window whose sizes are open as a custom call, which names its reducer."""
        assert self.body.parent_op is not None
        reducers = [lookup_symbol(self.body.parent_op, each) for each in call.attributes[_REDUCERS]]
        names = [insert_symbol(call, each.clone()) for each in reducers if each is not None]
        call.attributes[_REDUCERS] = tuple(map(SymbolRef, names))


class Symbolic(NamedTuple):
    """Open sizes, in the notation of `jax.export`. A trace takes the symbols' values first."""

    symbols: tuple[str, ...]
    shapes: tuple[tuple[str, ...], ...]
    """One for each operand, of sizes such as `3`, `s0` and `floordiv(2*s1 + 1, 3)`."""
    entries: frozenset[int]
    """The `Const` operands for which those give the elements, and not the shape."""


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
    op: Operation,
    kernel: OpFunction,
    types: Sequence[Type],
    constants: Mapping[int, Array],
    symbolic: Symbolic | None = None,
) -> Traced:
    """`types` are the operands', static unless `symbolic` names their sizes, and `constants` the
    values of the `Const` ones."""
    key = _key(op, kernel, types, constants), symbolic
    with _traces_lock:
        if known := _traces.get(key):
            _traces.move_to_end(key)
            return known
    traced = _trace(op, kernel, types, constants, symbolic)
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
    op: Operation,
    kernel: OpFunction,
    types: Sequence[Type],
    constants: Mapping[int, Array],
    symbolic: Symbolic | None,
) -> Traced:
    messages: list[str] = []
    known = dict(constants)

    def function(*arrays: jax.Array) -> list[jax.Array]:
        given = iter(arrays)
        operands = [known[n] if n in known else next(given) for n in range(len(types))]
        with collecting_checks() as checks:
            results = call_kernel(op, kernel, operands)
        messages[:] = [f"'{op.name}' {each.message}" for each in checks]
        return [*map(jnp.asarray, results), *map(_outcome, checks)]

    if symbolic is None:
        dynamic = [type for number, type in enumerate(types) if number not in constants]
        return Traced(trace_function(function, dynamic), tuple(messages))
    symbols, specs = jax.export.symbolic_shape(",".join(symbolic.symbols)), []
    by_name = dict(zip(symbolic.symbols, symbols, strict=True))
    for number, (type, texts) in enumerate(zip(types, symbolic.shapes, strict=True)):
        shape = tuple(size_with(each, by_name.__getitem__) for each in texts)
        if number in symbolic.entries:
            known[number] = np.array(shape, object).reshape(type.dims)
        elif number not in constants:
            specs.append(jax.ShapeDtypeStruct(shape, type.dtype))
    return Traced(_trace_on_symbols(function, symbols, specs), tuple(messages))


def trace_function(function: Callable[..., Any], types: Sequence[Type]) -> Block:
    """A JAX function of arrays with these static types, as StableHLO."""
    specs = [jax.ShapeDtypeStruct(type.dims, type.dtype) for type in types]
    with kernel_settings(), kernel_faults():
        staged = jax.jit(function, keep_unused=True).trace(*specs)
        lowered = staged.lower(lowering_platforms=(PORTABLE_PLATFORM,))
    return flattened_main(from_real(lowered.compiler_ir("stablehlo")))


def _trace_on_symbols(
    function: Callable[..., Any], symbols: Sequence[Any], specs: Sequence[Any]
) -> Block:
    """JAX reads symbols from shapes, so each comes as a vector's length; then the vector goes."""
    vectors = [jax.ShapeDtypeStruct((symbol,), bool) for symbol in symbols]
    try:
        with kernel_faults():
            module = polymorphic_module(
                lambda *arrays: function(*arrays[len(vectors) :]), [*vectors, *specs]
            )
    except InconclusiveDimensionOperation as doubt:
        reason = str(doubt).partition("\n")[0]
        raise NotSupported(f"cannot decide on a size: {reason}") from None
    except AttributeError as error:
        if not jax.export.is_symbolic_dim(error.obj):  # type: ignore[arg-type]
            raise
        raise NotSupported("needs a number for one of its sizes") from None
    body = func.main_of(module).body
    for vector in body.arguments[: len(vectors)]:
        vector.type = TensorType((), i32)
        for length in list(vector.users):
            length.replace([vector])
    return body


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
    """`@main` and the reducers that its custom calls name. It lacks JAX's checks of the sizes."""
    text = exported(function, [PORTABLE_PLATFORM], specs, {}).mlir_module()
    with real_context():
        module = from_real(mlir_ir.Module.parse(text))
    for assertion in custom_calls_to(SHAPE_ASSERTION, module):
        assertion.erase()
    keep_only_main(module)
    module.attributes.clear()
    return module


_NEEDS_VALUES = (
    jax.errors.ConcretizationTypeError,
    jax.errors.NonConcreteBooleanIndexError,
    jax.errors.TracerArrayConversionError,
    jax.errors.TracerIntegerConversionError,
)


@contextlib.contextmanager
def kernel_faults() -> Iterator[None]:
    """JAX and NumPy check the shapes and types that a kernel does not check itself."""
    try:
        yield
    except _NEEDS_VALUES as error:
        raise NotSupported(
            "has a JAX kernel that needs its operands' values; "
            "annotate such an operand with tfbridge.Const, or register the kernel with host=True"
        ) from error
    except (*NUMPY_FAULTS, NotImplementedError, MemoryError, jax.errors.JaxRuntimeError) as error:
        reason = str(error).strip().partition("\n")[0]
        kind = Invalid if isinstance(error, NUMPY_FAULTS) else NotSupported
        raise kind(f"cannot work on its operands: {reason}") from error


def _outcome(check: Check) -> jax.Array:
    detail = jnp.clip(jnp.asarray(check.detail).astype(jnp.int64), -DETAIL_LIMIT, DETAIL_LIMIT)
    return jnp.min(jnp.where(check.holds, PASSED, detail), initial=PASSED)
