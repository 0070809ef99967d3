"""Tensor lists as buffers, with the results and the errors of TensorFlow's CPU kernels.

A list is its buffer and its length. A list of lists has a buffer for each part of its items.
"""

import math
from collections.abc import Sequence

import numpy as np

from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import lists
from tfbridge.dialects.tf.inference import Known
from tfbridge.dialects.tf.variables import assume, require
from tfbridge.ir import Builder, Hook, Operation, TensorType, Type, Value, f32, i32
from tfbridge.passes.shapes.shape_inference import shape_inference
from tfbridge.passes.state.containers import buffers
from tfbridge.passes.state.containers.decomposition import Decomposition, Parts, Rule
from tfbridge.passes.state.containers.families import Families, Family
from tfbridge.passes.state.containers.sizing import limit_of, size_lists
from tfbridge.passes.state.variables.terms import Term, select

_rule = Hook[Rule]()
_LENGTH = TensorType((), i32)
_CANNOT_GROW = (
    "XLA cannot grow a list; create the TensorArray with its largest size, "
    "or give the loop a constant maximum_iterations"
)


def decompose_with_checks(module: Operation) -> None:
    for function in func.functions(module):
        if next(function.walk(*lists.MAKERS), None):
            _CheckedLists(function, *size_lists(function)).run(function)
            shape_inference(module, strict=True)


class _CheckedLists(Decomposition):
    noun, suffix, hides_callees = "tensor list", "_tensorlist_decomposed", False
    is_value = True

    def __init__(self, function: Operation, families: Families, known: Known) -> None:
        super().__init__(function)
        self._families = families
        self.limits = {family: limit_of(family, known) for family in families.all}
        scatters = function.walk(lists.SCATTER_INTO, *lists.SCATTERS)
        self.reach = {op: known.ints(tf.named_operands(op)["indices"]) for op in scatters}
        """The indices of each scatter, where they are known."""
        self.buffer_types = {family: _buffer_types(family) for family in families.all}

    def rule(self, op: Operation) -> Rule | None:
        return _rule.get(op.name) if self._families.of(op) else None

    def family(self, op: Operation) -> Family:
        family = self._families.of(op)
        assert family is not None
        return family

    def open(self, b: Builder, value: Value) -> tuple[list[Value], Term]:
        """The buffers and the length."""
        *others, length = self.parts[value].extras
        return [value, *others], Term(b, length)

    def close(self, rows: Sequence[Value], length: Term) -> Value:
        first = buffers.copy(length.b, rows[0])
        self.parts[first] = Parts([*rows[1:], tf.reshape(length.b, length.value, ())])
        return first

    def empty(self, b: Builder, op: Operation) -> list[Value]:
        return [buffers.zeros(b, type) for type in self.buffer_types[self.family(op)]]

    def get(self, op: Operation, rows: Sequence[Value], index: Term) -> Value:
        b = index.b
        start = tf.reshape(b, index.value, [1])
        parts = [buffers.get_row(b, each, start, "tf.XlaDynamicSlice") for each in rows]
        return self.close(parts[:-1], Term(b, parts[-1])) if self.family(op).inner else parts[0]

    def set(self, op: Operation, rows: Sequence[Value], index: Term) -> list[Value]:
        """Writes the op's last operand."""
        b, item = index.b, op.operands[-1]
        parts = [item, *(self.parts[item].extras if self.family(op).inner else ())]
        start = tf.reshape(b, index.value, [1])
        return [
            buffers.set_row(b, each, start, _exactly(b, part, each.type.dims[1:]))
            for each, part in zip(rows, parts, strict=True)
        ]

    def may_grow(self, scatter: Operation) -> bool:
        """Whether TensorFlow would lengthen the list for an index past its end."""
        if scatter.name == lists.SCATTER_INTO:
            return lists.NEVER_GROWS not in scatter.attributes
        count = tf.named_operands(scatter).get("num_elements")
        return count is None or (tf.constant_ints(count) or [-1])[0] < 0

    def grown(self, op: Operation, rows: list[Value], old: Term, new: Term) -> list[Value]:
        """Checks that there is room for `new` items, and makes zeros of those past `old`."""
        family = self.family(op)
        _check_room(family, new)
        return [_cleared(each, old) for each in rows] if family.shrinks else rows


def _buffer_types(family: Family) -> list[Type]:
    where = next(iter(family.named(*lists.MAKERS) or family.ops), None)
    sees_items = any(map(lists.item_of, family.ops)) or family.named(lists.SPLIT, *lists.CONCATS)
    if family.inner:
        rows = [*_buffer_types(family.inner), _LENGTH]
    elif where is None or not sees_items:
        rows = [TensorType((), f32)]
    elif family.item is None or not family.item.is_static:
        raise where.error(
            f"makes a list of {family.item}, whose shape is not known at compile time",
            "give the list or TensorArray a complete element_shape",
        )
    else:
        rows = [family.item]
    if where is not None and math.isinf(family.capacity):
        raise where.error("makes a list whose length has no bound at compile time", _CANNOT_GROW)
    # Even a list that is always empty gets a row, for the code that is never reached to address.
    return [buffers.buffer_type(max(int(family.capacity), 1), row) for row in rows]


def _exactly(b: Builder, value: Value, dims: Sequence[int]) -> Value:
    if value.type.shape == dims:
        return value
    return tf.build(b, "EnsureShape", value, shape=tf.ShapeAttr(tuple(dims)))


def _cleared(buffer: Value, length: Term) -> Value:
    b, (capacity, *rest) = length.b, buffer.type.dims
    positions = np.arange(capacity, dtype=np.int32).reshape(capacity, *[1] * len(rest))
    is_kept = Term(b, tf.constant(b, positions)) < length
    return select(is_kept, Term(b, buffer), 0).value


def _check_room(family: Family, length: Term) -> None:
    require(length.b, (length >= 0).value, "needs a length of", length.value, "which is negative")
    if family.may_overflow:
        fits, room = length <= family.capacity, f"but its buffer holds {family.capacity}"
        assume(length.b, fits.value, "needs a length of", length.value, room)


def _check_index(verb: str, index: Term, length: Term) -> None:
    fits = (index >= 0) & (index < length)
    require(
        index.b, fits.value, f"{verb} element", index.value, "of a list that has no such element"
    )


def _check_indices(verb: str, indices: Value, length: Term) -> None:
    b = length.b
    if not indices.type.is_static or indices.type.size:
        for reduction in ("Min", "Max"):
            _check_index(verb, Term(b, tf.build(b, reduction, indices, tf.constant(b, 0))), length)


def _assume_no_growth(indices: Value, length: Term) -> None:
    b = length.b
    last = Term(b, tf.build(b, "Max", indices, tf.constant(b, 0)))
    assume(b, (last < length).value, "grows a list by writing element", last.value)


def _scalar(b: Builder, value: Value | int) -> Term:
    return Term(b, tf.constant(b, value) if isinstance(value, int) else _exactly(b, value, ()))


def _static_rows(op: Operation, value: Value) -> int:
    if not value.type.shape or (count := value.type.shape[0]) is None:
        raise op.error(
            "needs the number of elements at compile time, but it depends on the data",
            "create the TensorArray with a fixed size, or give the loop a constant bound",
        )
    return count


@_rule(lists.EMPTY, lists.PLACEHOLDER)
def _empty(self: _CheckedLists, b: Builder, op: Operation) -> Sequence[Value]:
    return [self.close(self.empty(b, op), _scalar(b, 0))]


@_rule(lists.RESERVE)
def _reserve(self: _CheckedLists, b: Builder, op: Operation) -> Sequence[Value]:
    _check_room(self.family(op), length := _scalar(b, op.operands[1]))
    return [self.close(self.empty(b, op), length)]


@_rule(lists.FROM_TENSOR, lists.SPLIT)
def _from_tensor(self: _CheckedLists, b: Builder, op: Operation) -> Sequence[Value]:
    (type,) = self.buffer_types[self.family(op)]
    count = _static_rows(op, op.operands[2 if op.name == lists.SPLIT else 0])
    rows = tf.reshape(b, op.operands[0], (count, *type.dims[1:]))
    if spare := type.dims[0] - count:
        padding = buffers.zeros(b, type.with_shape((spare, *type.dims[1:])))
        rows = tf.build(b, "ConcatV2", [rows, padding], tf.constant(b, 0))
    return [self.close([rows], _scalar(b, count))]


@_rule(lists.SCATTER_INTO, *lists.SCATTERS)
def _scatter(self: _CheckedLists, b: Builder, op: Operation) -> Sequence[Value]:
    named = tf.named_operands(op)
    if op.name == lists.SCATTER_INTO:
        rows, old = self.open(b, op.operands[0])
    else:
        rows, old = self.empty(b, op), _scalar(b, named.get("num_elements", 0)).maximum(0)
    length = old.maximum(max(self.reach[op] or (), default=-1) + 1)
    if self.reach[op] is None and self.may_grow(op):
        _assume_no_growth(named["indices"], length)
    _check_indices("writes", named["indices"], length)
    (buffer,) = self.grown(op, rows, old, length)
    return [self.close([buffers.scatter(b, buffer, named["indices"], named["tensor"])], length)]


@_rule(lists.PUSH)
def _push(self: _CheckedLists, b: Builder, op: Operation) -> Sequence[Value]:
    rows, length = self.open(b, op.operands[0])
    longer = length + 1
    # The buffer holds the longest list that can arise, or else as much as the limit allows.
    if not math.isinf(limit := self.limits[self.family(op)]):
        full = f"but its list may hold {limit}"
        require(b, (longer <= limit).value, "needs a length of", longer.value, full)
    return [self.close(self.set(op, rows, length), longer)]


@_rule(lists.POP)
def _pop(self: _CheckedLists, b: Builder, op: Operation) -> Sequence[Value]:
    rows, length = self.open(b, op.operands[0])
    require(b, (length > 0).value, "pops from an empty list or stack")
    return [self.close(rows, last := length - 1), self.get(op, rows, last)]


@_rule(lists.GET)
def _get(self: _CheckedLists, b: Builder, op: Operation) -> Sequence[Value]:
    rows, length = self.open(b, op.operands[0])
    _check_index("reads", index := _scalar(b, op.operands[1]), length)
    return [self.get(op, rows, index)]


@_rule(lists.SET)
def _set(self: _CheckedLists, b: Builder, op: Operation) -> Sequence[Value]:
    (rows, length), index = self.open(b, op.operands[0]), _scalar(b, op.operands[1])
    if lists.may_grow_on_write(op):
        old, length = length, length.maximum(index + 1)
        rows = self.grown(op, rows, old, length)
    _check_index("writes", index, length)
    return [self.close(self.set(op, rows, index), length)]


@_rule(lists.RESIZE)
def _resize(self: _CheckedLists, b: Builder, op: Operation) -> Sequence[Value]:
    (rows, old), length = self.open(b, op.operands[0]), _scalar(b, op.operands[1])
    return [self.close(self.grown(op, rows, old, length), length)]


@_rule(lists.LENGTH)
def _length(self: _CheckedLists, b: Builder, op: Operation) -> Sequence[Value]:
    return [self.open(b, op.operands[0])[1].value]


@_rule(lists.ELEMENT_SHAPE)
def _element_shape(self: _CheckedLists, b: Builder, op: Operation) -> Sequence[Value]:
    return [tf.constant(b, op.operands[0].type.dims[1:], op.result.type.element)]


def _all_rows(self: _CheckedLists, b: Builder, op: Operation, count: int) -> Value:
    (buffer,), length = self.open(b, op.operands[0])
    require(b, length.apply("Equal", count).value, f"expects {count} elements, not", length.value)
    if count > buffer.type.dims[0]:
        return buffers.zeros(b, buffer.type.with_shape((count, *buffer.type.dims[1:])))
    return buffers.first_rows(b, buffer, count)


@_rule(lists.STACK)
def _stack(self: _CheckedLists, b: Builder, op: Operation) -> Sequence[Value]:
    return [_all_rows(self, b, op, _static_rows(op, op.result))]


@_rule(*lists.CONCATS)
def _concat(self: _CheckedLists, b: Builder, op: Operation) -> Sequence[Value]:
    if op.operands[0].type.rank == 1:
        raise op.error("cannot join scalars; stack them")
    return buffers.joined_rows(b, _all_rows(self, b, op, _static_rows(op, op.results[1])))


@_rule(lists.GATHER)
def _gather(self: _CheckedLists, b: Builder, op: Operation) -> Sequence[Value]:
    (buffer,), length = self.open(b, op.operands[0])
    _check_indices("reads", op.operands[1], length)
    return [buffers.gather(b, buffer, op.operands[1])]


@_rule(lists.APPEND)
def _append(self: _CheckedLists, b: Builder, op: Operation) -> Sequence[Value]:
    (fronts, split), (backs, rest) = (self.open(b, each) for each in op.operands)
    _check_room(self.family(op), length := split + rest)
    rows = []
    for front, back in zip(fronts, backs, strict=True):
        capacity = front.type.dims[0]
        positions = Term(b, buffers.vector(b, *range(capacity)))
        sources = select(positions < split, positions, positions - split + capacity)
        both = tf.build(b, "ConcatV2", [front, back], tf.constant(b, 0))
        rows.append(buffers.gather(b, both, sources.value))
    return [self.close(rows, length)]


@_rule("tf.ZerosLike")
def _zeros_like(self: _CheckedLists, b: Builder, op: Operation) -> Sequence[Value]:
    (first, *inner_lengths), length = self.open(b, op.operands[0])
    return [self.close([buffers.zeros(b, first.type), *inner_lengths], length)]


@_rule("tf.AddN")
def _add(self: _CheckedLists, b: Builder, op: Operation) -> Sequence[Value]:
    (total, *inner_lengths), length = self.open(b, op.operands[0])
    for operand in op.operands[1:]:
        (buffer, *others), other = self.open(b, operand)
        require(b, length.apply("Equal", other).value, "adds lists of different lengths")
        total = buffers.add(b, total, buffer)
        pairs = zip(inner_lengths, others, strict=True)
        inner_lengths = [tf.build(b, "Maximum", *pair) for pair in pairs]
    return [self.close([total, *inner_lengths], length)]
