"""Grouping tensor lists into families, each of which has one type of item and of buffer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import calls, lists
from tfbridge.dialects.tf.forwarding import forwarded_values
from tfbridge.dialects.tf.inference import Known
from tfbridge.ir import Operation, Type, Value

_JOINERS = ("tf.AddN", "tf.ZerosLike", lists.APPEND)
_LIST_OPS = {*lists.MAKERS, *lists.UPDATERS, *lists.READERS, *_JOINERS, lists.PLACEHOLDER}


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
    may_overflow: bool = False
    """Whether the capacity is less than the longest length that analysis found possible."""
    shrinks: bool = False
    """Whether rows past the end may hold old items, and not zeros."""

    def named(self, *names: str) -> list[Operation]:
        return [op for op in self.ops if op.name in names]


class Grouping:
    """The families in a function, or in a module and then across calls."""

    def __init__(self, scope: Operation, entries: Iterable[Operation]) -> None:
        """`entries` are the functions whose callers are not known."""
        self._of: dict[Value, Family] = {}
        self._list_of: dict[Operation, Value] = {}
        self._follows_calls = scope.name != func.FUNC
        for function in entries:
            self._hide_boundary(function)
        for op in scope.walk():
            if not op.spec.terminator and op.name != func.FUNC:
                self._add(op)

    def families(self) -> list[Family]:
        return list(dict.fromkeys(self._of.values()))

    def _family(self, value: Value) -> Family:
        if value not in self._of:
            self._of[value] = Family([value])
        return self._of[value]

    def _hide(self, value: Value) -> None:
        if tf.is_variant(value.type):
            self._family(value).is_opaque = True

    def _hide_boundary(self, holder: Operation) -> None:
        for block in holder.blocks:
            for value in (*block.arguments, *(block.last.operands if block.last else ())):
                self._hide(value)

    def _add_item(self, item: Value) -> None:
        """For a list that is written to another, or read from it."""
        self._hide(item)

    def _join(self, first: Value, second: Value) -> bool:
        small, large = sorted(map(self._family, (first, second)), key=lambda f: len(f.values))
        if small is not large:
            large.values += small.values
            large.ops += small.ops
            large.is_opaque |= small.is_opaque
            self._of.update(dict.fromkeys(small.values, large))
        return small is not large

    def _add(self, op: Operation) -> None:
        handles = [value for value in (*op.operands, *op.results) if tf.is_variant(value.type)]
        if not handles and not op.regions:
            return
        is_followed = op.regions or op.spec.pure or self._follows_calls
        if op.name in _LIST_OPS:
            own = self._list_of[op] = (op.results if op.name in lists.MAKERS else handles)[0]
            versions = handles if op.name in _JOINERS else op.results[: op.name in lists.UPDATERS]
            for other in handles:
                if other is own or other in versions:
                    self._join(own, other)
                else:
                    self._add_item(other)
            self._family(own).ops.append(op)
        elif is_followed and (pairs := forwarded_values(op)) is not None:
            for first, second in pairs:
                if tf.is_variant(first.type):
                    self._join(first, second)
        else:
            for value in handles:
                self._hide(value)
            for holder in (op, *calls.called_functions(op)):
                self._hide_boundary(holder)


class Families(Grouping):
    """The families of one function that can become buffers, lists of lists among them."""

    def __init__(self, function: Operation) -> None:
        super().__init__(function, [function])
        while sum(map(self._join_items, self.families())):
            pass
        self.all = self._usable()

    def of(self, op: Operation) -> Family | None:
        """The family that `op` works on, unless that stays as it is."""
        family = self._of[self._list_of[op]] if op in self._list_of else None
        return None if family is None or family.is_opaque else family

    def _add_item(self, item: Value) -> None:
        self._family(item)

    def _inner_lists(self, family: Family) -> list[tuple[Value, int]]:
        places = (lists.item_of(op) for op in family.ops)
        return [place for place in places if place and tf.is_variant(place[0].type)]

    def _join_items(self, family: Family) -> bool:
        items = [value for value, _ in self._inner_lists(family)]
        return sum(self._join(items[0], other) for other in items) > 0

    def _usable(self) -> list[Family]:
        families = self.families()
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


def _stated_types(family: Family, known: Known) -> Iterator[Type]:
    return (type for op in family.ops for type in _item_types(op, known))


def _item_types(op: Operation, known: Known) -> Iterator[Type]:
    """All that `op` says of the items."""
    if (type := _implied_item(op, known)) is not None:
        yield type
        if stated := lists.declared_shape(op):
            yield type.with_shape(known.as_shape(stated))


def _implied_item(op: Operation, known: Known) -> Type | None:
    """What the types of its operands and results say."""
    if op.name == lists.SPLIT:
        whole, lengths = op.operands[0].type, set(known.ints(op.operands[2]) or ())
        if len(lengths) > 1:
            raise op.error("makes pieces of different lengths, which XLA cannot hold in one buffer")
        return whole.with_shape(whole.shape and (min(lengths, default=None), *whole.shape[1:]))
    if op.name in lists.CONCATS:
        whole = op.results[0].type
        return whole.with_shape(whole.shape and (None, *whole.shape[1:]))
    return (
        tf.subtype(op.result.type)
        if op.name in (lists.EMPTY, lists.RESERVE)
        else lists.item_type(op)
    )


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
