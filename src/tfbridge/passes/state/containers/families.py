"""Grouping tensor lists into families, each of which gets one type of buffer."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from tfbridge.dialects import tf
from tfbridge.dialects.tf.forwarding import forwarded_values
from tfbridge.dialects.tf.inference import Known
from tfbridge.ir import Operation, Shape, TensorType, Type, Value

EMPTY, RESERVE, FROM_TENSOR = (
    "tf.EmptyTensorList",
    "tf.TensorListReserve",
    "tf.TensorListFromTensor",
)
PUSH, POP = "tf.TensorListPushBack", "tf.TensorListPopBack"
GET, SET = "tf.TensorListGetItem", "tf.TensorListSetItem"
STACK, GATHER, SPLIT = "tf.TensorListStack", "tf.TensorListGather", "tf.TensorListSplit"
RESIZE, SCATTER_INTO = "tf.TensorListResize", "tf.TensorListScatterIntoExistingList"
LENGTH, ELEMENT_SHAPE = "tf.TensorListLength", "tf.TensorListElementShape"
APPEND, PLACEHOLDER = "tf.TensorListConcatLists", "tf.FakeParam"
SCATTERS = ("tf.TensorListScatter", "tf.TensorListScatterV2")
CONCATS = ("tf.TensorListConcat", "tf.TensorListConcatV2")
MAKERS = (EMPTY, RESERVE, FROM_TENSOR, SPLIT, *SCATTERS)
_JOINERS = ("tf.AddN", "tf.ZerosLike", APPEND)
_UPDATERS = (PUSH, POP, SET, RESIZE, SCATTER_INTO)
_READERS = (GET, STACK, GATHER, LENGTH, ELEMENT_SHAPE, *CONCATS)

# Where an op has items: among its operands or results, and under how many leading axes.
_WRITTEN = {PUSH: (1, 0), SET: (2, 0), SCATTER_INTO: (1, 1), FROM_TENSOR: (0, 1)} | dict.fromkeys(
    SCATTERS, (0, 1)
)
_READ = {POP: (1, 0), GET: (0, 0), STACK: (0, 1), GATHER: (0, 1)}


@dataclass(eq=False)
class Family:
    """The lists that may flow into one another, and the ops on them."""

    values: list[Value] = field(default_factory=list)
    ops: list[Operation] = field(default_factory=list)
    is_opaque: bool = False
    """Whether it must stay a list: it holds strings, or other code sees it."""
    inner: Family | None = None
    """For lists of lists, the family of the items."""
    item: Type | None = None
    capacity: float = 0
    shrinks: bool = False
    """Whether rows past the end may hold old items, and not zeros."""

    def named(self, *names: str) -> list[Operation]:
        return [op for op in self.ops if op.name in names]


def item_of(op: Operation) -> tuple[Value, int] | None:
    """The items that `op` writes or reads, and how many leading axes count them."""
    if place := _WRITTEN.get(op.name):
        return op.operands[place[0]], place[1]
    if place := _READ.get(op.name):
        return op.results[place[0]], place[1]
    return None


class Families:
    def __init__(self, function: Operation) -> None:
        self._of: dict[Value, Family] = {}
        self._list_of: dict[Operation, Value] = {}
        for value in (*function.body.arguments, *function.body.terminator.operands):
            self._hide(value)
        for op in function.walk():
            if not op.spec.terminator:
                self._add(op)
        while sum(map(self._join_items, self._all())):
            pass
        self.all = self._usable()

    def of(self, op: Operation) -> Family | None:
        """The family that `op` works on, unless that stays as it is."""
        family = self._of[self._list_of[op]] if op in self._list_of else None
        return None if family is None or family.is_opaque else family

    def _all(self) -> list[Family]:
        return list(dict.fromkeys(self._of.values()))

    def _family(self, value: Value) -> Family:
        if value not in self._of:
            self._of[value] = Family([value])
        return self._of[value]

    def _hide(self, value: Value) -> None:
        if tf.is_variant(value.type):
            self._family(value).is_opaque = True

    def _join(self, first: Value, second: Value) -> bool:
        small, large = sorted(map(self._family, (first, second)), key=lambda f: len(f.values))
        if small is not large:
            large.values += small.values
            large.ops += small.ops
            large.is_opaque |= small.is_opaque
            self._of.update(dict.fromkeys(small.values, large))
        return small is not large

    def _add(self, op: Operation) -> None:
        lists = [value for value in (*op.operands, *op.results) if tf.is_variant(value.type)]
        if not lists:
            return
        if op.name in (*MAKERS, PLACEHOLDER, *_JOINERS, *_UPDATERS, *_READERS):
            own = self._list_of[op] = (op.results if op.name in MAKERS else lists)[0]
            for other in lists if op.name in _JOINERS else op.results[: op.name in _UPDATERS]:
                self._join(own, other)
            self._family(own).ops.append(op)
        elif (op.regions or op.spec.pure) and (pairs := forwarded_values(op)) is not None:
            for first, second in pairs:
                if tf.is_variant(first.type):
                    self._join(first, second)
        else:
            for value in lists:
                self._hide(value)

    def _inner_lists(self, family: Family) -> list[tuple[Value, int]]:
        places = (item_of(op) for op in family.ops)
        return [place for place in places if place and tf.is_variant(place[0].type)]

    def _join_items(self, family: Family) -> bool:
        items = [value for value, _ in self._inner_lists(family)]
        return sum(self._join(items[0], other) for other in items) > 0

    def _usable(self) -> list[Family]:
        families = self._all()
        for family in families:
            if items := self._inner_lists(family):
                family.inner = self._of[items[0][0]]
            holds_objects = any(
                type.dtype == object and not tf.is_variant(type)
                for type in _stated_types(family, Known())
            )
            is_batched = any(axes for _, axes in items)
            family.is_opaque |= holds_objects or is_batched or family.inner is family
        pairs = [(family, family.inner) for family in families if family.inner]
        while mixed := [pair for pair in pairs if pair[0].is_opaque != pair[1].is_opaque]:
            for outer, inner in mixed:
                outer.is_opaque = inner.is_opaque = True
        return [family for family in families if not family.is_opaque]


def declared_shape(op: Operation) -> Value | None:
    """The operand in which a list op states the shape of the items."""
    found: Value | None = tf.named_operands(op).get("element_shape")
    return found


def _stated_types(family: Family, known: Known) -> Iterator[Type]:
    return (type for op in family.ops for type in _item_types(op, known))


def _item_types(op: Operation, known: Known) -> Iterator[Type]:
    """All that `op` says of the items."""
    shapes: list[Shape] = []
    element = None
    if place := item_of(op):
        type = place[0].type
        element, shapes = type.element, [None if type.shape is None else type.shape[place[1] :]]
    elif op.name == SPLIT:
        whole, lengths = op.operands[0].type, set(known.ints(op.operands[2]) or ())
        if len(lengths) > 1:
            raise op.error("makes pieces of different lengths, which XLA cannot hold in one buffer")
        element, shapes = (
            whole.element,
            [whole.shape and (min(lengths, default=None), *whole.shape[1:])],
        )
    elif op.name in CONCATS:
        whole = op.results[0].type
        element, shapes = whole.element, [whole.shape and (None, *whole.shape[1:])]
    elif op.name in MAKERS and (held := tf.subtype(op.result.type)):
        element, shapes = held.element, [held.shape]
    if element is not None:
        if op.name != ELEMENT_SHAPE and (stated := declared_shape(op)):
            shapes.append(known.as_shape(stated))
        yield from (TensorType(shape, element) for shape in shapes)


def find_item_type(family: Family, known: Known) -> None:
    """Sets `family.item` to what its ops say together."""
    for op in family.ops if family.inner is None else ():
        for type in _item_types(op, known):
            if (merged := tf.refine(family.item or type, type)) is None:
                raise op.error(
                    f"has an element of type {type} for a list of {family.item}",
                    "XLA keeps a list in one buffer, so its elements must have one shape",
                )
            family.item = merged
