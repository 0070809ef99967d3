"""Working out the contents of a value, when a shape rule asks for them."""

from collections.abc import Callable, Generator, Sequence
from typing import TypeAlias

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.evaluation import evaluate_with_numpy
from tfbridge.dialects.tf.forwarding import WRAPPERS, is_identity
from tfbridge.dialects.tf.inference import Known, infer_types
from tfbridge.ir import Array, DenseElements, Operation, Shape, Type, Value, fold, i32, i64
from tfbridge.kernels.compile_time import evaluate_by_kernel

_MAX_ELEMENTS = 1 << 20
_MAX_PARTIAL_ELEMENTS = 64

# Stands for an unknown entry among sizes. Ops that only move entries carry it along like any other.
_HOLE = np.iinfo(np.int32).min
_MOVED_OPERANDS = {**traits.MOVES_ELEMENTS, "tf.Cast": slice(1)}

_Steps: TypeAlias = Generator[Value, None, None]
"""Yields each value that it needs, and finds it in the memo when it resumes."""


class PartialEvaluator(Known):
    """Computes values, or the known entries of shape vectors, on demand.

    Remembers each answer until `forget`, so ask only about values whose types are settled.
    """

    def __init__(
        self,
        computed: Callable[[Operation], Array | None] = lambda _: None,
        jax_kernels: bool = True,
    ) -> None:
        """`computed` answers for ops of one result that the caller knows more about."""
        self.sources: dict[Value, Value] = {}
        """Arguments and results that always equal another value."""
        self._computed = computed
        self._jax_kernels = jax_kernels
        self._memo: dict[Value, Array | None] = {}
        self._partial: set[Value] = set()

    def forget(self) -> None:
        self._memo, self._partial = {}, set()

    def value(self, value: Value) -> Array | None:
        self._resolve(value)
        return self._whole(value)

    def as_shape(self, value: Value) -> Shape:
        self._resolve(value)
        if value in self._partial and (sizes := self._memo[value]) is not None and sizes.ndim == 1:
            return tuple(size if size >= 0 else None for size in sizes.tolist())
        return super().as_shape(value)

    def entries(self, value: Value) -> list[int | None]:
        """The elements of a static tensor of integers, flattened, with None for an unknown one."""
        self._resolve(value)
        if (array := self._memo[value]) is None:
            return [None] * value.type.size
        hole = _HOLE if value in self._partial else None
        return [None if entry == hole else entry for entry in array.ravel().tolist()]

    def _whole(self, value: Value) -> Array | None:
        return None if value in self._partial else self._memo[value]

    def _resolve(self, wanted: Value) -> None:
        pending: list[_Steps] = []
        needed: Value | None = wanted
        while needed is not None or pending:
            if needed is None:
                pending.pop()
            elif needed not in self._memo:
                self._memo[needed] = None
                pending.append(self._compute(needed))
            needed = next(pending[-1], None) if pending else None

    def _compute(self, value: Value) -> _Steps:
        op = value.op
        if (source := self.sources.get(value) or _source_of(value)) is not None:
            yield from self._copy(value, source)
        elif op is None:
            return
        elif op.spec.constant:
            self._store(value, tf.constant_array(value))
        elif op.name in ("tf.Shape", "tf.ShapeN"):
            if (shape := op.operands[value.index].type.shape) is not None:
                sizes = [_HOLE if size is None else size for size in shape]
                if max(sizes, default=0) <= np.iinfo(value.type.dtype).max:
                    self._store(value, np.array(sizes, value.type.dtype), may_have_holes=True)
        elif op.name == "tf.TPUReplicatedInput":
            yield from self._common(value, op.operands)
        elif (known := self._computed(op)) is not None:
            self._store(value, known)
        elif _is_computable(op):
            yield from self._evaluate(op)
            if self._memo[value] is None:
                yield from self._fold(op, value)

    def _copy(self, value: Value, source: Value) -> _Steps:
        yield source
        if (array := self._memo[source]) is not None:
            self._store(value, array.astype(value.type.dtype, copy=False), source in self._partial)

    def _common(self, value: Value, choices: Sequence[Value]) -> _Steps:
        yield from choices
        arrays = [array for each in choices if (array := self._whole(each)) is not None]
        if len(arrays) == len(choices) > 0 and all(np.array_equal(a, arrays[0]) for a in arrays):
            self._store(value, arrays[0])

    def _evaluate(self, op: Operation) -> _Steps:
        moves_sizes = op.name in _MOVED_OPERANDS and _holds_sizes(op.results[0].type)
        moved = range(len(op.operands))[_MOVED_OPERANDS[op.name]] if moves_sizes else range(0)
        operands, has_holes = [], False
        for number, operand in enumerate(op.operands):
            yield operand
            array = self._whole(operand)
            if array is None and number in moved:
                array, has_holes = self._with_holes(operand), True
            if array is None or array.size > _MAX_ELEMENTS:
                return
            operands.append(array)
        if not has_holes and self._is_too_large(op):
            return
        results = evaluate_with_numpy(op, operands)
        if results is None and self._jax_kernels and not has_holes:
            results = evaluate_by_kernel(op, operands)
        for result, array in zip(op.results, results or (), strict=False):
            self._store(result, array, has_holes)

    def _is_too_large(self, op: Operation) -> bool:
        """A few numbers can ask for gigabytes, before the result's type says so."""
        try:
            types = None if all(t.is_static for t in op.result_types) else infer_types(op, self)
        except tf.Invalid:
            return True
        return any(each.is_static and each.size > _MAX_ELEMENTS for each in types or ())

    def _with_holes(self, value: Value) -> Array | None:
        type = value.type
        if value in self._partial:
            return self._memo[value]
        if _holds_sizes(type) and type.is_static and type.size <= _MAX_PARTIAL_ELEMENTS:
            return np.full(type.dims, _HOLE, type.dtype)
        return None

    def _fold(self, op: Operation, value: Value) -> _Steps:
        """A folder may know a result although an operand is unknown, as that of Rank does."""
        folded = fold(op)
        known = folded[value.index] if folded else None
        if isinstance(known, DenseElements):
            self._store(value, known.array)
        elif isinstance(known, Value):
            yield from self._copy(value, known)

    def _store(self, value: Value, array: Array | None, may_have_holes: bool = False) -> None:
        type = value.type
        if array is not None and type.is_static and array.shape != type.dims:
            array = array.reshape(type.dims) if array.size == type.size else None
        self._memo[value] = array
        if array is not None and may_have_holes and (array == _HOLE).any():
            self._partial.add(value)


def _holds_sizes(type: Type) -> bool:
    return type.element is i32 or type.element is i64


def _source_of(value: Value) -> Value | None:
    if (op := value.op) is None:
        return None
    if op.name in WRAPPERS:
        given = op.body.terminator.operands
        return given[value.index] if value.index < len(given) else None
    if not is_identity(op):
        return None
    source = op.operands[value.index]
    return None if tf.is_reference(source.type) else source


def _is_computable(op: Operation) -> bool:
    if not op.spec.pure or op.regions or op.name in calls.CALLS:
        return False
    if tf.has_trait(op.name, "NoConstantFold"):
        return False
    return all(not type.is_static or type.size <= _MAX_ELEMENTS for type in op.result_types)
