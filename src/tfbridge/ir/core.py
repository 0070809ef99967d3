"""Values, operations, blocks and regions."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import ClassVar, TypeVar

from tfbridge.ir.attributes import Attribute, SymbolRef
from tfbridge.ir.diagnostics import CompileError, emit, error_at
from tfbridge.ir.locations import UNKNOWN, Location
from tfbridge.ir.registry import op_spec
from tfbridge.ir.types import FunctionType, TensorType, Type

# Ops are numbered sparsely, so that an insertion finds a free number between its neighbours.
_ORDER_GAP = 1 << 48
_ORDER_STEP = 1 << 24

T = TypeVar("T")
_NOUNS: dict[type, str] = {
    bool: "true or false",
    dict: "a dictionary",
    int: "an integer",
    str: "a string",
    tuple: "a list",
    FunctionType: "a function type",
    SymbolRef: "a symbol",
    TensorType: "a tensor type",
}


class Value:
    """A result of `op`, or a `BlockArgument`, whose `op` is None."""

    __slots__ = ("_uses", "index", "op", "type")

    def __init__(self, type: Type, op: Operation | None = None, index: int = 0) -> None:
        self.type = type
        self.op = op
        self.index = index
        self._uses: dict[tuple[Operation, int], None] = {}

    @property
    def uses(self) -> list[tuple[Operation, int]]:
        """Each (user, operand number), as a snapshot."""
        return list(self._uses)

    @property
    def users(self) -> list[Operation]:
        return list({user: None for user, _ in self._uses})

    @property
    def use_count(self) -> int:
        return len(self._uses)

    @property
    def block(self) -> Block:
        assert self.op is not None
        return self.op.block

    @property
    def location(self) -> Location:
        return self.op.location if self.op else UNKNOWN

    def defined_by(self, *names: str) -> Operation | None:
        """The defining op, if it has one of these names."""
        return self.op if self.op is not None and self.op.name in names else None

    def only_user(self, *names: str) -> Operation | None:
        """The op with its only use, if that has one of these names."""
        return user if len(self._uses) == 1 and (user := self.users[0]).name in names else None

    def replace_uses(self, new: Value, where: Callable[[Operation], bool] | None = None) -> None:
        """Points the uses, or only those in ops that `where` accepts, at `new`."""
        for user, number in list(self._uses):
            if where is None or where(user):
                user.set_operand(number, new)

    def __repr__(self) -> str:
        return f"<{self.op.name if self.op else 'argument'} #{self.index}: {self.type}>"


class BlockArgument(Value):
    """A value that a block receives."""

    __slots__ = ("_block", "_location")

    def __init__(self, type: Type, block: Block, index: int, location: Location) -> None:
        super().__init__(type, None, index)
        self._block = block
        self._location = location

    @property
    def block(self) -> Block:
        return self._block

    @property
    def location(self) -> Location:
        return self._location

    @location.setter
    def location(self, location: Location) -> None:
        self._location = location


class Operation:
    """An op: a name, operands, results, attributes and regions.

    Change `operands` only through the methods, which keep use lists true.
    """

    printer: ClassVar[Callable[[Operation], str]]
    """What `str` calls. The printer needs this module, so it is the one to fill this in."""

    __slots__ = (
        "_operands",
        "_order",
        "attributes",
        "location",
        "name",
        "next",
        "operands",
        "parent",
        "previous",
        "regions",
        "results",
        "spec",
        "successors",
    )

    def __init__(
        self,
        name: str,
        operands: Iterable[Value] = (),
        types: Iterable[Type] = (),
        attributes: Mapping[str, Attribute] | None = None,
        regions: Iterable[Region] = (),
        *,
        successors: Iterable[Block] = (),
        location: Location = UNKNOWN,
    ) -> None:
        self.name = name
        self.spec = op_spec(name)
        self._operands = list(operands)
        self.operands: Sequence[Value] = self._operands
        for number, operand in enumerate(self._operands):
            operand._uses[self, number] = None
        self.results = tuple([Value(type, self, number) for number, type in enumerate(types)])
        self.attributes: dict[str, Attribute] = dict(attributes) if attributes else {}
        for key, default in self.spec.defaults:
            self.attributes.setdefault(key, default)
        self.regions = tuple(regions)
        for region in self.regions:
            region.parent = self
        self.successors = tuple(successors)
        self.location = location
        self.parent: Block | None = None
        self.previous: Operation | None = None
        self.next: Operation | None = None
        self._order = 0

    @property
    def result(self) -> Value:
        """The only result."""
        (result,) = self.results
        return result

    @property
    def operand_types(self) -> list[Type]:
        return [operand.type for operand in self._operands]

    @property
    def result_types(self) -> list[Type]:
        return [result.type for result in self.results]

    @property
    def body(self) -> Block:
        """The entry block of the first region."""
        return self.regions[0].blocks[0]

    @property
    def blocks(self) -> list[Block]:
        """Those of all its regions."""
        return [block for region in self.regions for block in region.blocks]

    @property
    def defined_values(self) -> list[Value]:
        """Its results, and the arguments of its blocks."""
        return [*self.results, *(each for block in self.blocks for each in block.arguments)]

    @property
    def is_used(self) -> bool:
        return any(result._uses for result in self.results)

    @property
    def users(self) -> list[Operation]:
        return list({user: None for result in self.results for user, _ in result._uses})

    def required(self, name: str, kind: type[T], default: T | None = None) -> T:
        """An attribute that must be of this class. With no default, it must be there."""
        if not isinstance(value := self.attributes.get(name, default), kind):
            raise self.error(f"needs {_NOUNS[kind]} as its attribute {name}")
        return value

    # Operands

    def set_operand(self, number: int, value: Value) -> None:
        del self._operands[number]._uses[self, number]
        self._operands[number] = value
        value._uses[self, number] = None

    def append_operand(self, value: Value) -> None:
        value._uses[self, len(self._operands)] = None
        self._operands.append(value)

    def set_operands(self, values: Iterable[Value]) -> None:
        new = list(values)
        for number, operand in enumerate(self._operands):
            del operand._uses[self, number]
        self._operands[:] = new
        for number, operand in enumerate(new):
            operand._uses[self, number] = None

    def remap_operands(self, mapping: Mapping[Value, Value]) -> None:
        """Swaps the operands that are keys of `mapping`."""
        self.set_operands([mapping.get(operand, operand) for operand in self._operands])

    def nested_operands(self) -> list[Value]:
        """Its operands, and then those of every op inside it. May hold repeats."""
        return [operand for op in (self, *self.walk()) for operand in op._operands]

    # Results

    def append_result(self, type: Type) -> Value:
        self.results += (Value(type, self, len(self.results)),)
        return self.results[-1]

    def set_results(self, results: Iterable[Value]) -> None:
        """Reorders, drops (if unused) or adds (as `Value(type)`) results, keeping their uses."""
        self.results = tuple(results)
        for number, result in enumerate(self.results):
            result.op, result.index = self, number

    def replace_uses(self, values: Iterable[Value]) -> None:
        for result, value in zip(self.results, values, strict=True):
            result.replace_uses(value)

    def replace(self, values: Iterable[Value]) -> None:
        """Points the uses of its results at `values`, and erases it."""
        self.replace_uses(values)
        self.erase()

    def replace_with(
        self,
        name: str,
        operands: Iterable[Value],
        attributes: Mapping[str, Attribute] | None = None,
        regions: Iterable[Region] = (),
    ) -> Operation:
        """Puts a new op in its place, with the same result types and location."""
        new = Operation(
            name, operands, self.result_types, attributes, regions, location=self.location
        )
        self.replace(self.block.insert(new, self).results)
        return new

    # Position

    @property
    def block(self) -> Block:
        """The `parent` of an op that is known to have one."""
        assert self.parent is not None, f"{self.name} is in no block"
        return self.parent

    @property
    def parent_op(self) -> Operation | None:
        return self.parent.parent_op if self.parent else None

    def ancestors(self) -> Iterator[Operation]:
        op = self.parent_op
        while op is not None:
            yield op
            op = op.parent_op

    def enclosing(self, *names: str) -> Operation | None:
        """The nearest ancestor with one of these names."""
        return next((op for op in self.ancestors() if op.name in names), None)

    def contains(self, other: Operation) -> bool:
        """Whether `other` is this op or lies inside it."""
        return other is self or self in other.ancestors()

    def is_before(self, other: Operation) -> bool:
        """The order of two ops of one block, in O(1)."""
        block = self.block
        assert other.parent is block
        if not block._ordered:
            for number, op in enumerate(block):
                op._order = number * _ORDER_GAP
            block._ordered = True
        return self._order < other._order

    def move_before(self, anchor: Operation) -> None:
        if anchor is not self:
            anchor.block.insert(self, before=anchor)

    def move_after(self, anchor: Operation) -> None:
        if anchor is not self and anchor.next is not self:
            anchor.block.insert(self, before=anchor.next)

    def detach(self) -> Operation:
        """Takes it out of its block, and leaves its operands and uses as they are."""
        if self.parent is not None:
            self.parent._unlink(self)
        return self

    def erase(self) -> None:
        """Removes it with all that it holds. Afterwards the `parent` of each is None."""
        for op in (*self.walk(), self) if self.regions else (self,):
            op.set_operands(())
            op.detach()
        assert not self.is_used, f"{self.name} was erased while in use"

    def erase_if_unused(self) -> None:
        """Whatever its effects."""
        if not self.is_used:
            self.erase()

    # Traversal

    def walk(self, *names: str, post_order: bool = False) -> Iterator[Operation]:
        """The ops inside this one, or those with the given names; outer ops first by default.

        The caller may change the IR meanwhile: new ops are not visited, nor are erased ones.
        """
        found: list[Operation] = []
        for region in self.regions:
            for block in region.blocks:
                block._collect(found, frozenset(names), post_order)
        return (op for op in found if op.parent is not None)

    def clone(self, mapping: dict[Value, Value] | None = None) -> Operation:
        """A detached deep copy. `mapping` swaps operands, and gains every value copied."""
        mapping = {} if mapping is None else mapping
        copy = Operation(
            self.name,
            [mapping.get(operand, operand) for operand in self._operands],
            [result.type for result in self.results],
            self.attributes,
            [region.clone(mapping) for region in self.regions],
            successors=self.successors,
            location=self.location,
        )
        mapping.update(zip(self.results, copy.results, strict=True))
        return copy

    # Diagnostics

    def error(self, message: str, *notes: str) -> CompileError:
        """An error to raise. The message continues a sentence that starts with the op's name."""
        return error_at(self.location, f"'{self.name}' {message}", *notes)

    def warn(self, message: str, *notes: str) -> None:
        emit("warning", self.location, f"'{self.name}' {message}", *notes)

    def remark(self, message: str) -> None:
        emit("remark", self.location, message)

    def __str__(self) -> str:
        return Operation.printer(self)

    def __repr__(self) -> str:
        return f"<{self.name} at {self.location.describe() or 'an unknown place'}>"


class Block:
    """A doubly linked list of ops."""

    __slots__ = ("_ordered", "_symbols", "arguments", "first", "last", "parent")

    def __init__(self, types: Iterable[Type] = ()) -> None:
        self.arguments: list[BlockArgument] = []
        self.first: Operation | None = None
        self.last: Operation | None = None
        self.parent: Region | None = None
        self._ordered = False
        self._symbols: dict[str, Operation] | None = None
        for type in types:
            self.add_argument(type)

    def __iter__(self) -> Iterator[Operation]:
        """The current op may be erased or moved. To change others, iterate over `ops`."""
        op = self.first
        while op is not None:
            following = op.next
            yield op
            op = following

    @property
    def ops(self) -> list[Operation]:
        return list(self)

    @property
    def terminator(self) -> Operation:
        assert self.last is not None, "an empty block has no terminator"
        return self.last

    @property
    def without_terminator(self) -> list[Operation]:
        return self.ops[:-1]

    @property
    def sole_op(self) -> Operation | None:
        """Its op, if it holds one and its terminator gives exactly that op's results."""
        op, end = self.first, self.last
        return op if op and end and op.next is end and tuple(end.operands) == op.results else None

    @property
    def parent_op(self) -> Operation | None:
        return self.parent.parent if self.parent else None

    @property
    def argument_types(self) -> list[Type]:
        return [argument.type for argument in self.arguments]

    def add_argument(self, type: Type, location: Location = UNKNOWN) -> BlockArgument:
        self.arguments.append(BlockArgument(type, self, len(self.arguments), location))
        return self.arguments[-1]

    def set_arguments(self, arguments: Iterable[BlockArgument]) -> None:
        """Reorders this block's arguments, or drops unused ones."""
        self.arguments = list(arguments)
        for number, argument in enumerate(self.arguments):
            argument.index = number

    def append(self, op: Operation) -> Operation:
        return self.insert(op, before=None)

    def insert(self, op: Operation, before: Operation | None) -> Operation:
        """Moves `op` here from wherever it is; to the end if `before` is None."""
        if op.parent is not None:
            op.parent._unlink(op)
        previous = self.last if before is None else before.previous
        op.parent, op.previous, op.next = self, previous, before
        if previous is None:
            self.first = op
        else:
            previous.next = op
        if before is None:
            self.last = op
        else:
            before.previous = op
        if self._ordered:
            self._number(op)
        if self._symbols is not None and isinstance(name := op.attributes.get("sym_name"), str):
            self._symbols.setdefault(name, op)
        return op

    def split_before(self, op: Operation, types: Iterable[Type] = ()) -> Block:
        """Moves `op` and all after it to a new block, which follows this one and takes `types`."""
        assert self.parent is not None
        tail = self.parent.insert(self.parent.blocks.index(self) + 1, Block(types))
        while self.last is not None and op.parent is self:
            tail.insert(self.last, before=tail.first)
        return tail

    def end_with(self, name: str, values: Iterable[Value] | None = None) -> Operation:
        """Swaps its terminator for another, which by default gives the same values."""
        old = self.terminator
        new = Operation(name, old.operands if values is None else values, location=old.location)
        old.erase()
        return self.append(new)

    def symbol(self, name: str) -> Operation | None:
        """The op here with this `sym_name`, in O(1). Rename symbols with `rename_symbol`."""
        if self._symbols is None:
            named = ((op.attributes.get("sym_name"), op) for op in reversed(self.ops))
            self._symbols = {key: op for key, op in named if isinstance(key, str)}
        return self._symbols.get(name)

    def ancestor_of(self, op: Operation) -> Operation | None:
        """The op of this block that is or contains `op`."""
        current: Operation | None = op
        while current is not None and current.parent is not self:
            current = current.parent_op
        return current

    def walk(self, *names: str, post_order: bool = False) -> Iterator[Operation]:
        """As `Operation.walk`."""
        found: list[Operation] = []
        self._collect(found, frozenset(names), post_order)
        return (op for op in found if op.parent is not None)

    def _collect(self, found: list[Operation], names: frozenset[str], post_order: bool) -> None:
        op = self.first
        while op is not None:
            wanted = not names or op.name in names
            if wanted and not post_order:
                found.append(op)
            for region in op.regions:
                for block in region.blocks:
                    block._collect(found, names, post_order)
            if wanted and post_order:
                found.append(op)
            op = op.next

    def _number(self, op: Operation) -> None:
        if op.previous is None:
            op._order = op.next._order - _ORDER_GAP if op.next else 0
        elif op.next is None:
            op._order = op.previous._order + _ORDER_GAP
        else:
            step = min((op.next._order - op.previous._order) // 2, _ORDER_STEP)
            op._order = op.previous._order + step
            self._ordered = step > 0

    def _unlink(self, op: Operation) -> None:
        if op.previous is None:
            self.first = op.next
        else:
            op.previous.next = op.next
        if op.next is None:
            self.last = op.previous
        else:
            op.next.previous = op.previous
        op.parent = op.previous = op.next = None
        name = op.attributes.get("sym_name") if self._symbols else None
        if self._symbols and isinstance(name, str) and self._symbols.get(name) is op:
            del self._symbols[name]


class Region:
    """A list of blocks that belongs to an op."""

    __slots__ = ("blocks", "parent")

    def __init__(self, *blocks: Block) -> None:
        self.blocks: list[Block] = []
        self.parent: Operation | None = None
        for block in blocks:
            self.append(block)

    @property
    def entry(self) -> Block:
        return self.blocks[0]

    @classmethod
    def holding(cls, *ops: Operation) -> Region:
        """With one block, to which the ops move."""
        block = Block()
        for op in ops:
            block.append(op)
        return cls(block)

    def append(self, block: Block) -> Block:
        return self.insert(len(self.blocks), block)

    def insert(self, position: int, block: Block) -> Block:
        """Moves `block` here from wherever it is."""
        if block.parent is not None:
            block.parent.blocks.remove(block)
        block.parent = self
        self.blocks.insert(position, block)
        return block

    def take(self) -> Region:
        """A new region with this one's blocks, to give to another op."""
        return Region(*self.blocks)

    def walk(self, *names: str, post_order: bool = False) -> Iterator[Operation]:
        """As `Operation.walk`."""
        for block in list(self.blocks):
            yield from block.walk(*names, post_order=post_order)

    def captured_values(self) -> list[Value]:
        """The values from outside that it uses, in the order of first use."""
        ops = list(self.walk())
        inside = {*self.blocks, *(b for op in ops for r in op.regions for b in r.blocks)}
        return list({v: None for op in ops for v in op.operands if v.block not in inside})

    def clone(self, mapping: dict[Value, Value] | None = None) -> Region:
        """A deep copy. `mapping` swaps captured values, and gains every value copied."""
        mapping = {} if mapping is None else mapping
        copies = {block: Block() for block in self.blocks}
        for block, copy in copies.items():
            for argument in block.arguments:
                mapping[argument] = copy.add_argument(argument.type, argument.location)
        for block, copy in copies.items():
            for op in block:
                cloned = copy.append(op.clone(mapping))
                if op.successors:
                    cloned.successors = tuple(copies[target] for target in op.successors)
        region = Region(*copies.values())
        if len(copies) > 1 or (self.parent is not None and self.parent.spec.graph_regions):
            # Uses that come before their definition still point at the original.
            for op in region.walk():
                op.remap_operands(mapping)
        return region
