"""Creating ops at a chosen place."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from tfbridge.ir.attributes import Attribute
from tfbridge.ir.core import Block, Operation, Region, Value
from tfbridge.ir.locations import UNKNOWN, Location
from tfbridge.ir.types import Type


class Builder:
    """Inserts ops in order, before `anchor` or at the end of `block`, all at one location."""

    def __init__(
        self, block: Block, anchor: Operation | None = None, location: Location = UNKNOWN
    ) -> None:
        self.block = block
        self.anchor = anchor
        self.location = location

    @classmethod
    def before(cls, op: Operation) -> Self:
        return cls(op.block, op, op.location)

    @classmethod
    def after(cls, op: Operation) -> Self:
        return cls(op.block, op.next, op.location)

    @classmethod
    def at_start(cls, block: Block, location: Location = UNKNOWN) -> Self:
        return cls(block, block.first, location)

    @classmethod
    def at_end(cls, block: Block, location: Location = UNKNOWN) -> Self:
        return cls(block, None, location)

    def move_before(self, op: Operation) -> None:
        """Goes on before another op, at its location."""
        self.block, self.anchor, self.location = op.block, op, op.location

    def insert(self, op: Operation) -> Operation:
        return self.block.insert(op, self.anchor)

    def create(
        self,
        name: str,
        operands: Iterable[Value] = (),
        types: Iterable[Type] = (),
        attributes: Mapping[str, Attribute] | None = None,
        regions: Iterable[Region] = (),
        *,
        successors: Iterable[Block] = (),
    ) -> Operation:
        return self.insert(
            Operation(
                name,
                operands,
                types,
                attributes,
                regions,
                successors=successors,
                location=self.location,
            )
        )

    def value(
        self, name: str, operands: Iterable[Value], type: Type, /, **attributes: Attribute
    ) -> Value:
        """Creates an op with one result, and returns that."""
        return self.create(name, operands, (type,), attributes).results[0]

    def clone(self, op: Operation, mapping: dict[Value, Value] | None = None) -> Operation:
        return self.insert(op.clone(mapping))

    def clone_block(self, block: Block, arguments: Sequence[Value]) -> list[Value]:
        """Copies all but the terminator here, and returns what the terminator would."""
        mapping: dict[Value, Value] = dict(zip(block.arguments, arguments, strict=True))
        for op in block.without_terminator:
            self.clone(op, mapping)
        return [mapping.get(value, value) for value in block.terminator.operands]

    def move_block(self, block: Block, arguments: Sequence[Value] = ()) -> None:
        """Moves all its ops here, where they use `arguments` for its own."""
        for argument, value in zip(block.arguments, arguments, strict=True):
            argument.replace_uses(value)
        for op in block:
            self.insert(op)

    def inline_block(self, block: Block, arguments: Sequence[Value] = ()) -> list[Value]:
        """As `clone_block`, but moves the ops, and leaves `block` empty."""
        end = block.terminator.detach()
        self.move_block(block, arguments)
        results = list(end.operands)
        end.erase()
        return results
