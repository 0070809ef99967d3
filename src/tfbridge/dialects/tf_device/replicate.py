"""A view of `tf_device.replicate`, which runs its body once for each replica."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from tfbridge.dialects.tf_device.structure import REPLICATE
from tfbridge.ir import (
    Attribute,
    Block,
    BlockArgument,
    Builder,
    DenseArray,
    IntAttr,
    Operation,
    Region,
    Type,
    Value,
    i32,
)

SIZES = "operandSegmentSizes"


class Replicate(NamedTuple):
    """A view of a `tf_device.replicate`.

    A replicated argument has an operand for each replica; a packed one has one for all.

    Replicated arguments come first. Each returned value gives `n` results in a row.
    """

    op: Operation

    @classmethod
    def build(
        cls,
        b: Builder,
        n: int,
        replicated: Sequence[tuple[Sequence[Value], Type]] = (),
        packed: Sequence[Value] = (),
        returned: Iterable[Type] = (),
        devices: Mapping[str, Sequence[str]] | None = None,
    ) -> Replicate:
        """The body is left empty. `returned` are the types that its terminator must return."""
        spread = [value for values, _ in replicated for value in values]
        attributes: dict[str, Attribute] = {
            "n": IntAttr(n, i32),
            SIZES: DenseArray([len(spread), len(packed)], i32),
        }
        if devices:
            attributes["devices"] = {alias: tuple(names) for alias, names in devices.items()}
        body = Block([*(type for _, type in replicated), *(value.type for value in packed)])
        types = [type for type in returned for _ in range(n)]
        return cls(b.create(REPLICATE, [*spread, *packed], types, attributes, [Region(body)]))

    @classmethod
    def owning(cls, value: Value) -> Replicate | None:
        """The replicate that `value` is a block argument of, if it is one."""
        owner = value.block.parent_op if value.op is None else None
        return cls(owner) if owner is not None and owner.name == REPLICATE else None

    @property
    def n(self) -> int:
        return int(self.op.attributes["n"])

    @property
    def devices(self) -> Mapping[str, Sequence[str]]:
        """For each alias that a launch inside may name, the device of each replica."""
        devices: Mapping[str, Sequence[str]] = self.op.attributes.get("devices", {})
        return devices

    @property
    def _replicated_count(self) -> int:
        return int(self.op.attributes[SIZES][0]) // self.n

    @property
    def replicated_arguments(self) -> list[BlockArgument]:
        return self.op.body.arguments[: self._replicated_count]

    @property
    def packed_arguments(self) -> list[BlockArgument]:
        return self.op.body.arguments[self._replicated_count :]

    def is_packed(self, argument: Value) -> bool:
        return argument.index >= self._replicated_count

    def operand_numbers(self, argument: Value) -> range:
        """Of the operands behind a block argument: `n` of them, or one if it is packed."""
        if self.is_packed(argument):
            start = argument.index + self._replicated_count * (self.n - 1)
            return range(start, start + 1)
        return range(argument.index * self.n, (argument.index + 1) * self.n)

    def operands(self, argument: Value) -> list[Value]:
        return [self.op.operands[number] for number in self.operand_numbers(argument)]

    def operand(self, argument: Value, replica: int) -> Value:
        """What a block argument is in one replica."""
        number = self.operand_numbers(argument)[0 if self.is_packed(argument) else replica]
        return self.op.operands[number]

    def results(self, returned: int) -> Sequence[Value]:
        """Each replica's result for one operand of the terminator."""
        return self.op.results[returned * self.n : (returned + 1) * self.n]

    def add_replicated(self, values: Sequence[Value], type: Type) -> BlockArgument:
        """Adds an argument after the other replicated ones."""
        spread, packed = self.op.attributes[SIZES]
        before, after, body = self.replicated_arguments, self.packed_arguments, self.op.body
        argument = body.add_argument(type)
        body.set_arguments([*before, argument, *after])
        self.op.set_operands([*self.op.operands[:spread], *values, *self.op.operands[spread:]])
        self.op.attributes[SIZES] = DenseArray([spread + len(values), packed], i32)
        return argument
