"""Tensor lists as buffers.

A list is its buffer and its length, a vector of one entry. A list of lists has a buffer for each
part of its items. Under `strict`, the rules also make the checks of TensorFlow's CPU kernels.
"""

import math
from collections.abc import Sequence

import numpy as np

from tfbridge.analysis.list_families import Families, Family
from tfbridge.dialects import tf
from tfbridge.dialects.tf import lists
from tfbridge.dialects.tf.building import concatenate
from tfbridge.dialects.tf.dimensions import leading_size
from tfbridge.dialects.tf.inference import Known
from tfbridge.dialects.tf.variables import assume, require
from tfbridge.dialects.tfbridge import RESIZE_BUFFER
from tfbridge.ir import Builder, Hook, Operation, TensorType, Type, Value, f32, i64, is_loop
from tfbridge.passes.state.containers import buffers
from tfbridge.passes.state.containers.buffers import sizes
from tfbridge.passes.state.containers.decomposition import Decomposition, Parts, Rule
from tfbridge.passes.state.containers.sizing import limit_of, size_lists
from tfbridge.passes.state.variables.terms import Term, select

_rule = Hook[Rule]()
_ON_ANY_TYPE = ("tf.AddN", "tf.ZerosLike")
_USE_STRICT = "use the option strict"
_CANNOT_GROW = (
    "XLA cannot grow a list; create the TensorArray with its largest size, "
    "or give the loop a constant maximum_iterations"
)


class ListBuffers(Decomposition):
    """The decomposition of tensor lists."""

    rules, makers, is_value = _rule, lists.MAKERS, True
    noun, suffix = "tensor list", "_tensorlist_decomposed"

    def __init__(self, module: Operation, strict: bool, open_sizes: bool = False) -> None:
        super().__init__(module, strict)
        self._open_sizes = open_sizes
        self._families: Families | None = None

    def infer_sizes(self, function: Operation) -> None:
        """Until this is called, a list has the buffer that the op which makes it declares."""
        families, known = size_lists(function)
        self._families = families
        self._buffer_types = {
            family: _inferred_types(family, self._open_sizes) for family in families.all
        }
        self.limits = {family: limit_of(family, known) for family in families.all}
        scatters = function.walk(lists.SCATTER_INTO, *lists.SCATTERS)
        self.reach = {op: known.ints(tf.named_operands(op)["indices"]) for op in scatters}
        """The indices of each scatter, where they are known."""

    def family(self, op: Operation) -> Family | None:
        return self._families.of(op) if self._families else None

    def rule(self, op: Operation) -> Rule | None:
        if self._families:
            return _rule.get(op.name) if self.family(op) else None
        if op.name in _ON_ANY_TYPE and not (
            tf.is_variant(op.result.type) and op.operands[0] in self.parts
        ):
            return None
        return None if op.name == lists.PLACEHOLDER else _rule.get(op.name)

    def buffer_types(self, op: Operation) -> list[Type]:
        family = self.family(op)
        return self._buffer_types[family] if family else [_declared_type(op)]

    def empty(self, b: Builder, op: Operation, count: Value | None = None) -> list[Value]:
        """`count` is the list's length, which is also its capacity if that is open."""
        types = self.buffer_types(op)
        stated = lists.declared_shape(op) if len(types) == 1 else None
        return [buffers.unwritten(b, type, count, stated) for type in types]

    def open(self, b: Builder, op: Operation, number: int = 0) -> tuple[list[Value], Term]:
        """The buffers and the length of an operand."""
        *others, length = self.parts_of(op, number).extras
        return [op.operands[number], *others], Term(b, length)

    def close(self, rows: Sequence[Value], length: Term, is_fixed: bool = False) -> Value:
        """A new list. Only with no checks must one that was made with a length keep it."""
        first = buffers.copy(length.b, rows[0]) if rows[0] in self.parts else rows[0]
        self.parts[first] = Parts([*rows[1:], length.value], is_fixed and not self.strict)
        return first

    def updated(self, op: Operation, rows: Sequence[Value], length: Term) -> Value:
        """A new version of the op's first operand."""
        old = self.parts_of(op)
        if old.is_fixed and length.value is not old.extras[-1]:
            raise op.error("changes the length of a list of fixed size", _USE_STRICT)
        return self.close(rows, length, old.is_fixed)

    def index(self, b: Builder, scalar: Value) -> Term:
        """In the form of a length."""
        return Term(b, tf.reshape(b, self._exactly(b, scalar, ()), [1]))

    def get(self, rows: Sequence[Value], index: Term) -> Value:
        # An index that has been checked needs no second check, which a Slice would make.
        name = "tf.XlaDynamicSlice" if self.strict else "tf.Slice"
        *parts, last = (buffers.get_row(index.b, each, index.value, name) for each in rows)
        return self.close(parts, Term(index.b, last)) if parts else last

    def set(self, op: Operation, rows: Sequence[Value], index: Term) -> list[Value]:
        """Writes the op's last operand."""
        b, item = index.b, op.operands[-1]
        parts = [item, *(self.parts[item].extras if len(rows) > 1 else ())]
        return [
            buffers.set_row(b, each, index.value, self._exactly(b, part, sizes(each.type)[1:]))
            for each, part in zip(rows, parts, strict=True)
        ]

    def grown(self, op: Operation, rows: list[Value], old: Term, new: Term) -> list[Value]:
        """Checks that there is room for `new` items, and makes zeros of those past `old`."""
        if (family := self.family(op)) is None:
            raise op.error("may grow its list, which a buffer cannot", _USE_STRICT)
        _check_room(family, new)
        if sizes(rows[0].type)[0] is None:
            return [new.b.value(RESIZE_BUFFER, [each, new.value], each.type) for each in rows]
        return [_cleared(each, old) for each in rows] if family.shrinks else rows

    def check_index(self, verb: str, index: Term, length: Term) -> None:
        if self.strict:
            index, length = _scalar(index), _scalar(length)
            fits, lacking = (index >= 0) & (index < length), "of a list that has no such element"
            require(index.b, fits.value, f"{verb} element", index.value, lacking)

    def check_indices(self, verb: str, indices: Value, length: Term) -> None:
        if self.strict and (not indices.type.is_static or indices.type.size):
            for reduction in ("Min", "Max"):
                self.check_index(verb, _reduced(length.b, reduction, indices), length)

    def all_rows(self, b: Builder, op: Operation, counted: Value) -> Value:
        """As many as `counted` has; with no checks, the whole buffer."""
        (buffer,), length = self.open(b, op)
        capacity = sizes(buffer.type)[0]
        if not self.strict or (capacity is None and leading_size(counted) is None):
            return buffer
        count, length = _static_rows(op, counted), _scalar(length)
        is_right = length.apply("Equal", count)
        require(b, is_right.value, f"expects {count} elements, not", length.value)
        if capacity is not None and count > capacity:
            return buffers.padded(b, buffer, count)
        return buffers.first_rows(b, buffer, count)

    def _exactly(self, b: Builder, value: Value, dims: Sequence[int | None]) -> Value:
        if value.type.shape == dims or not self.strict:
            return value
        return tf.build(b, "EnsureShape", value, shape=tf.ShapeAttr(tuple(dims)))


def _declared_type(maker: Operation) -> Type:
    if maker.name == lists.FROM_TENSOR:
        return buffers.static_item(maker, maker.operands[0].type)
    if maker.name == lists.SPLIT:
        return _split_type(maker)
    if maker.name not in (lists.EMPTY, lists.RESERVE):
        raise maker.error("does not declare the size of its list", _USE_STRICT)
    shape, count = maker.operands
    item = tf.subtype(maker.result.type)
    if item is not None and not item.is_static:
        item = item.with_shape(Known().as_shape(shape))
    item = buffers.static_item(maker, item)
    return buffers.buffer_type(buffers.constant_capacity(maker, count), item)


def _split_type(split: Operation) -> Type:
    whole, lengths = buffers.static_item(split, split.operands[0].type), split.operands[2]
    count, stated = _static_rows(split, lengths), set(tf.constant_ints(lengths) or ())
    if not whole.dims or whole.dims[0] % (count or 1) or len(stated) > 1:
        raise split.error("makes pieces of different lengths, which a buffer cannot hold")
    return whole.with_shape((count, whole.dims[0] // (count or 1), *whole.dims[1:]))


def _inferred_types(family: Family, open_sizes: bool) -> list[Type]:
    where = next(iter(family.named(*lists.MAKERS) or family.ops), None)
    sees_items = any(map(lists.item_of, family.ops)) or family.named(lists.SPLIT, *lists.CONCATS)
    if family.inner:
        rows = [*_inferred_types(family.inner, open_sizes), buffers.SIZE]
    elif where is None or not sees_items:
        rows = [TensorType((), f32)]
    elif family.item is None or not (
        family.item.is_static or (open_sizes and family.item.shape is not None)
    ):
        raise where.error(
            f"makes a list of {family.item}, whose shape is not known at compile time",
            "give the list or TensorArray a complete element_shape",
        )
    else:
        rows = [family.item]
    if where is not None and math.isinf(family.capacity):
        if open_sizes and all(map(_keeps_length_known, family.ops)):
            return [buffers.buffer_type(None, row) for row in rows]
        raise where.error("makes a list whose length has no bound at compile time", _CANNOT_GROW)
    # Even a list that is always empty gets a row, for the code that is never reached to address.
    return [buffers.buffer_type(max(int(family.capacity), 1), row) for row in rows]


def _keeps_length_known(op: Operation) -> bool:
    """Whether the length is still a formula in open sizes. A scatter is assumed to keep it."""
    if op.name == lists.RESIZE or lists.may_grow_on_write(op):
        return not any(map(is_loop, op.ancestors()))
    return op.name not in (lists.PUSH, lists.POP, lists.APPEND)


def _length(b: Builder, count: int) -> Term:
    return Term(b, buffers.vector(b, count))


def _scalar(term: Term) -> Term:
    return term if term.value.type.rank == 0 else Term(term.b, tf.reshape(term.b, term.value, ()))


def _reduced(b: Builder, reduction: str, indices: Value) -> Term:
    return Term(b, tf.build(b, reduction, indices, tf.constant(b, 0)))


def _cleared(buffer: Value, length: Term) -> Value:
    b, (capacity, *rest) = length.b, sizes(buffer.type)
    assert capacity is not None
    positions = np.arange(capacity, dtype=np.int32).reshape(capacity, *[1] * len(rest))
    is_kept = Term(b, tf.constant(b, positions)) < length
    return select(is_kept, Term(b, buffer), 0).value


def _check_room(family: Family, length: Term) -> None:
    length = _scalar(length)
    require(length.b, (length >= 0).value, "needs a length of", length.value, "which is negative")
    if family.may_overflow:
        fits, room = length <= family.capacity, f"but its buffer holds {family.capacity}"
        assume(length.b, fits.value, "needs a length of", length.value, room)


def _may_grow(scatter: Operation, capacity: int | None) -> bool:
    """Whether TensorFlow would lengthen the list for an index past its end, and go on."""
    count = tf.named_operands(scatter).get("num_elements")
    is_sized = count is not None and (tf.constant_ints(count) or [-1])[0] >= 0
    rejects_longer = all(
        user.name == lists.STACK and 0 <= tf.attribute(user, "num_elements") <= (capacity or 0)
        for user in scatter.results[0].users
    )
    return not (is_sized or rejects_longer or lists.NEVER_GROWS in scatter.attributes)


def _static_rows(op: Operation, value: Value) -> int:
    if (count := leading_size(value)) is None:
        raise op.error(
            "needs the number of elements at compile time, but it depends on the data",
            "create the TensorArray with a fixed size, or give the loop a constant bound",
        )
    return count


@_rule(lists.EMPTY, lists.PLACEHOLDER)
def _empty(self: ListBuffers, b: Builder, op: Operation) -> Sequence[Value]:
    return [self.close(self.empty(b, op), _length(b, 0))]


@_rule(lists.RESERVE)
def _reserve(self: ListBuffers, b: Builder, op: Operation) -> Sequence[Value]:
    rows, length = self.empty(b, op, op.operands[1]), self.index(b, op.operands[1])
    if family := self.family(op):
        _check_room(family, length)
    return [self.close(rows, length, is_fixed=True)]


@_rule(lists.FROM_TENSOR, lists.SPLIT)
def _from_tensor(self: ListBuffers, b: Builder, op: Operation) -> Sequence[Value]:
    (type,), rows = self.buffer_types(op), op.operands[0]
    capacity, *item = sizes(type)
    if op.name == lists.SPLIT and not type.is_static:
        raise op.error("needs the number and the shape of its pieces at compile time")
    if capacity is None:
        rows = b.value("tf.Identity", [rows], type)
        return [self.close([rows], Term(b, buffers.measured(b, rows, slice(1))))]
    count = _static_rows(op, op.operands[2 if op.name == lists.SPLIT else 0])
    exact = type.with_shape((count, *item))
    if exact.is_static and rows.type is not exact:
        rows = tf.reshape(b, rows, exact.dims)
    else:
        rows = b.value("tf.Identity", [rows], exact)
    if capacity > count:
        rows = buffers.padded(b, rows, capacity)
    return [self.close([rows], _length(b, count), is_fixed=True)]


@_rule(lists.SCATTER_INTO, *lists.SCATTERS)
def _scatter(self: ListBuffers, b: Builder, op: Operation) -> Sequence[Value]:
    named, is_new = tf.named_operands(op), op.name in lists.SCATTERS
    indices, count = named["indices"], named.get("num_elements")
    rows, length = (self.empty(b, op, count), _length(b, 0)) if is_new else self.open(b, op)
    if self.strict:
        old = length.maximum(self.index(b, count)) if count else length
        capacity = sizes(rows[0].type)[0]
        reach = None if capacity is None else self.reach[op]
        length = old if capacity is None else old.maximum(max(reach or (), default=-1) + 1)
        if reach is None and _may_grow(op, capacity):
            last = _reduced(b, "Max", indices)
            assume(b, (last < _scalar(length)).value, "grows a list by writing element", last.value)
        self.check_indices("writes", indices, length)
        rows = rows if capacity is None else self.grown(op, rows, old, length)
    rows = [buffers.scatter(b, rows[0], indices, named["tensor"])]
    return [self.close(rows, length) if is_new else self.updated(op, rows, length)]


@_rule(lists.PUSH)
def _push(self: ListBuffers, b: Builder, op: Operation) -> Sequence[Value]:
    rows, length = self.open(b, op)
    rows, longer = self.set(op, rows, length), length + _length(b, 1)
    # The buffer holds the longest list that can arise, or else as much as the limit allows.
    if (family := self.family(op)) and not math.isinf(limit := self.limits[family]):
        count, full = _scalar(longer), f"but its list may hold {limit}"
        require(b, (count <= limit).value, "needs a length of", count.value, full)
    return [self.updated(op, rows, longer)]


@_rule(lists.POP)
def _pop(self: ListBuffers, b: Builder, op: Operation) -> Sequence[Value]:
    (first, *others), length = self.open(b, op)
    if self.strict:
        require(b, (_scalar(length) > 0).value, "pops from an empty list or stack")
    rows, last = [buffers.copy(b, first), *others], length - _length(b, 1)
    return [self.updated(op, rows, last), self.get(rows, last)]


@_rule(lists.GET)
def _get(self: ListBuffers, b: Builder, op: Operation) -> Sequence[Value]:
    (rows, length), index = self.open(b, op), self.index(b, op.operands[1])
    self.check_index("reads", index, length)
    return [self.get(rows, index)]


@_rule(lists.SET)
def _set(self: ListBuffers, b: Builder, op: Operation) -> Sequence[Value]:
    (rows, length), index = self.open(b, op), self.index(b, op.operands[1])
    if lists.may_grow_on_write(op):
        old, length = length, length.maximum(index + 1)
        rows = self.grown(op, rows, old, length)
    self.check_index("writes", index, length)
    return [self.updated(op, self.set(op, rows, index), length)]


@_rule(lists.RESIZE)
def _resize(self: ListBuffers, b: Builder, op: Operation) -> Sequence[Value]:
    (rows, old), length = self.open(b, op), self.index(b, op.operands[1])
    return [self.updated(op, self.grown(op, rows, old, length), length)]


@_rule(lists.LENGTH)
def _count(self: ListBuffers, b: Builder, op: Operation) -> Sequence[Value]:
    rows, length = self.open(b, op)
    is_full = self.parts_of(op).is_fixed
    return [tf.constant(b, rows[0].type.dims[0]) if is_full else _scalar(length).value]


@_rule(lists.ELEMENT_SHAPE)
def _element_shape(self: ListBuffers, b: Builder, op: Operation) -> Sequence[Value]:
    rows, _ = self.open(b, op)
    if None in (item := sizes(rows[0].type)[1:]):
        raise op.error("needs the shape of the list's elements at compile time")
    return [tf.constant(b, item, op.result.type.element)]


@_rule(lists.STACK)
def _stack(self: ListBuffers, b: Builder, op: Operation) -> Sequence[Value]:
    return [self.all_rows(b, op, op.result)]


@_rule(*lists.CONCATS)
def _concat(self: ListBuffers, b: Builder, op: Operation) -> Sequence[Value]:
    if op.operands[0].type.rank == 1:
        raise op.error("cannot join scalars; stack them")
    rows = self.all_rows(b, op, op.results[1])
    if not rows.type.is_static:
        pieces, each = (buffers.measured(b, rows, slice(axis, axis + 1)) for axis in (0, 1))
        total = tf.build(b, "Mul", pieces, each)
        shape = concatenate(b, [total, buffers.measured(b, rows, slice(2, None))])
        lengths = tf.build(b, "BroadcastTo", tf.build(b, "Cast", each, DstT=i64), pieces)
        return [tf.build(b, "Reshape", rows, shape), lengths]
    count, length, *rest = rows.type.dims
    return [tf.reshape(b, rows, (count * length, *rest)), tf.constant(b, [length] * count, i64)]


@_rule(lists.GATHER)
def _gather(self: ListBuffers, b: Builder, op: Operation) -> Sequence[Value]:
    (buffer,), length = self.open(b, op)
    self.check_indices("reads", op.operands[1], length)
    return [buffers.gather(b, buffer, op.operands[1])]


@_rule(lists.APPEND)
def _append(self: ListBuffers, b: Builder, op: Operation) -> Sequence[Value]:
    (fronts, split), (backs, rest) = self.open(b, op), self.open(b, op, 1)
    rows, length = [], split + rest
    for front, back in zip(self.grown(op, fronts, split, length), backs, strict=True):
        capacity = _static_rows(op, front)
        positions = Term(b, buffers.vector(b, *range(capacity)))
        sources = select(positions < split, positions, positions - split + capacity)
        rows.append(buffers.gather(b, concatenate(b, [front, back]), sources.value))
    return [self.updated(op, rows, length)]


@_rule(*_ON_ANY_TYPE)
def _on_buffers(self: ListBuffers, b: Builder, op: Operation) -> Sequence[Value]:
    (first, *inner_lengths), length = self.open(b, op)
    for number in range(1, len(op.operands)):
        (_, *others), other = self.open(b, op, number)
        if self.strict:
            is_alike = _scalar(length.apply("Equal", other))
            require(b, is_alike.value, "adds lists of different lengths")
        pairs = zip(inner_lengths, others, strict=True)
        inner_lengths = [tf.build(b, "Maximum", *pair) for pair in pairs]
    return [self.updated(op, [b.value(op.name, op.operands, first.type), *inner_lengths], length)]
