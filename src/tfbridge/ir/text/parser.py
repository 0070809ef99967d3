"""Parsing ops, blocks and regions."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tfbridge.errors import plural
from tfbridge.gc_pause import paused_gc
from tfbridge.ir.attributes import Attribute
from tfbridge.ir.core import Block, Operation, Region, Value
from tfbridge.ir.diagnostics import UnknownSyntax, error_at
from tfbridge.ir.locations import UNKNOWN, FileLoc, Location
from tfbridge.ir.pass_manager import MODULE
from tfbridge.ir.registry import Hook, find_dialect, op_spec
from tfbridge.ir.text.attribute_syntax import AttributeParser
from tfbridge.ir.types import Type
from tfbridge.ir.verification import verify

op_parser = Hook[Callable[["Parser", str], Operation]]()
"""Gets the op's full name, reads what follows it, and returns the op."""

_SUFFIX = r"([0-9]+|[A-Za-z$._\-][A-Za-z0-9$._\-]*)"
_USE = re.compile(rf"%{_SUFFIX}(?:#([0-9]{{1,9}}))?")
_PLAIN_OPERANDS = re.compile(rf"\((?:{_USE.pattern}(?:, {_USE.pattern})*+)?\)")
_DEFINITION = re.compile(rf"%{_SUFFIX}(?:\s*:\s*([0-9]{{1,9}}))?")
_ARGUMENT = re.compile(rf"%{_SUFFIX}")
_LABEL = re.compile(rf"\^{_SUFFIX}")
_ALIAS = re.compile(r"([!#][A-Za-z_][A-Za-z0-9_$\-]*+)\s*=\s*(?:type\b)?")
_FILE_METADATA = re.compile(r"\{-#.*?#-\}", re.DOTALL)


class Use(NamedTuple):
    """`%name#number`, before its type is known."""

    name: str
    number: int
    position: int


class Argument(NamedTuple):
    """An entry block's argument, as custom syntax declares it ahead of the region."""

    name: str
    type: Type
    position: int
    location: Location
    attributes: dict[str, Attribute]


@dataclass
class _Values:
    """The names inside one isolated op."""

    defined: dict[str, Sequence[Value]] = field(default_factory=dict)
    awaited: dict[str, dict[int, tuple[Value, int]]] = field(default_factory=dict)


def parse_module(
    text: str, filename: str = "<text>", *, first_line: int = 1, allow_unregistered: bool = False
) -> Operation:
    """Parses and verifies. Top-level ops that are not one module are put in one."""
    with paused_gc():
        module = Parser(text, filename, first_line, allow_unregistered).module()
        verify(module)
    return module


class Parser(AttributeParser):
    """The parser of MLIR text, which the custom syntax of each dialect also calls."""

    def __init__(
        self, text: str, filename: str = "<text>", first_line: int = 1, unregistered: bool = False
    ) -> None:
        super().__init__(text, filename, first_line, unregistered)
        self._values = _Values()
        self._labels: dict[str, tuple[Block, int]] = {}
        self._default_dialect = "builtin"
        self._holder = op_spec(MODULE)
        self.op_start = 0
        """Where the name of the op being parsed starts."""

    def module(self) -> Operation:
        block = Block()
        while not self.at_end:
            if alias := self.accept_pattern(_ALIAS):
                is_type = alias[1].startswith("!")
                self._define_alias(alias[1], self.type if is_type else self._location_or_attribute)
            elif not self.accept_pattern(_FILE_METADATA):
                block.append(self.operation())
        self._check_all_defined()
        if block.first is not None and block.first is block.last and block.first.name == MODULE:
            return block.first.detach()
        return Operation(MODULE, regions=[Region(block)], location=FileLoc(self.filename, 0, 0))

    def _location_or_attribute(self) -> Attribute:
        return self.optional_location() or self.attribute()

    # Values

    def use(self) -> Use:
        match = self.expect_pattern(_USE, "a value such as %name")
        return Use(match[1], int(match[2] or 0), match.start())

    def uses(self) -> list[Use]:
        """Any number, with no brackets."""
        return self.separated(self.use) if self.peek("%") else []

    def resolve(self, use: Use, type: Type) -> Value:
        group = self._values.defined.get(use.name)
        if group is None:
            awaited = self._values.awaited.setdefault(use.name, {})
            value = awaited.setdefault(use.number, (Value(type), use.position))[0]
        else:
            value = self._member(use, group)
        if value.type is not type:
            message = f"%{use.name} is used as {type}, but elsewhere it is {value.type}"
            raise self.error(message, at=use.position)
        return value

    def defined_type(self, use: Use) -> Type | None:
        """For syntax that leaves an operand's type out. None if its definition is yet to come."""
        group = self._values.defined.get(use.name)
        return None if group is None else self._member(use, group).type

    def resolve_all(self, uses: Sequence[Use], types: Sequence[Type]) -> list[Value]:
        if len(uses) != len(types):
            message = f"the op has {plural(len(uses), 'operand')} but {plural(len(types), 'type')}"
            raise self.error(message, at=self.op_start)
        return list(map(self.resolve, uses, types))

    def typed_operands(self) -> list[Value]:
        """`%a, %b : type, type`, or nothing."""
        if not (uses := self.uses()):
            return []
        self.expect(":")
        return self.resolve_all(uses, self.types())

    def _member(self, use: Use, group: Sequence[Value]) -> Value:
        if use.number >= len(group):
            message = f"%{use.name} names {plural(len(group), 'value')}, so it has no #{use.number}"
            raise self.error(message, at=use.position)
        return group[use.number]

    def _define(self, name: str, group: Sequence[Value], position: int) -> None:
        if name in self._values.defined:
            raise self.error(f"%{name} is defined a second time", at=position)
        self._values.defined[name] = group
        for number, (stand_in, used_at) in self._values.awaited.pop(name, {}).items():
            stand_in.replace_uses(self.resolve(Use(name, number, used_at), stand_in.type))

    def _was_defined_inside(self, operand: Value) -> bool:
        """It stands in for a name that was defined before the op that takes it was made."""
        awaited = (each for uses in self._values.awaited.values() for each, _ in uses.values())
        return type(operand) is Value and operand.op is None and operand not in awaited

    def _check_all_defined(self) -> None:
        for name, uses in self._values.awaited.items():
            raise self.error(f"%{name} is never defined", at=min(at for _, at in uses.values()))

    # Ops

    def operation(self) -> Operation:
        start = self.position
        groups = []
        if self.peek("%"):
            groups = self.separated(lambda: self.expect_pattern(_DEFINITION, "a result name"))
            self.expect("=")
        op = self.generic_operation() if self.peek('"') else self._custom_operation()
        if op.regions and any(map(self._was_defined_inside, op.operands)):
            raise self.error(f"'{op.name}' takes a value that only its own region has", at=start)
        op.location = self.optional_location() or op.location
        counts = [int(group[2] or 1) for group in groups]
        if groups and sum(counts) != len(op.results):
            message = f"'{op.name}' has {plural(len(op.results), 'result')}, not {sum(counts)}"
            raise self.error(message, at=start)
        first = 0
        for group, count in zip(groups, counts, strict=True):
            self._define(group[1], op.results[first : first + count], group.start())
            first += count
        return op

    def generic_operation(self) -> Operation:
        """From the quoted name to the type."""
        start, outer = self.position, self._holder
        name = self.string()
        self._check_known(name, start)
        self._holder = op_spec(name)
        uses = self._operand_list()
        successors = self.delimited("[", self.successor, "]") if self.peek("[") else []
        attributes = {}
        if self.accept("<"):
            attributes = self.dictionary()
            self.expect(">")
        regions = self.delimited("(", self.region, ")") if self.peek("(") else []
        attributes |= self.optional_dictionary()
        self.expect(":")
        signature = self.function_type()
        self._holder, self.op_start = outer, start
        return Operation(
            name,
            self.resolve_all(uses, signature.inputs),
            signature.results,
            attributes,
            regions,
            successors=successors,
            location=self.location(start),
        )

    def typed_operation(
        self, name: str, uses: Sequence[Use], attributes: Mapping[str, Attribute]
    ) -> Operation:
        """Reads the `{attributes} : (types) -> (types)` that ends many custom forms."""
        attributes = {**self.optional_dictionary(), **attributes}
        self.expect(":")
        signature = self.function_type()
        operands = self.resolve_all(uses, signature.inputs)
        return Operation(name, operands, signature.results, attributes)

    def _operand_list(self) -> list[Use]:
        if (listed := self.accept_pattern(_PLAIN_OPERANDS)) is None:
            return self.delimited("(", self.use, ")")
        found = _USE.finditer(self.text, *listed.span())
        return [Use(each[1], int(each[2] or 0), each.start()) for each in found]

    def _custom_operation(self) -> Operation:
        start, outer = self.position, self._holder
        if (name := self.peek_identifier()) is None:
            raise self.error("expected the name of an op")
        self.identifier()
        if "." not in name:
            # Older files say `func` and `return` anywhere.
            candidates = [f"{d}.{name}" for d in (self._default_dialect, "builtin", "func")]
            name = next((n for n in candidates if op_spec(n).registered), candidates[0])
        self._holder, self.op_start = op_spec(name), start
        if (parse := op_parser.get(name)) is None:
            note = f'write it in the generic form, "{name}"(operands) : (types) -> (types)'
            message = f"no custom syntax is known for '{name}'"
            raise error_at(self.location(start), message, note, kind=UnknownSyntax)
        op = parse(self, name)
        self._holder = outer
        if op.location is UNKNOWN:
            op.location = self.location(start)
        return op

    def _check_known(self, name: str, start: int) -> None:
        if op_spec(name).registered:
            return
        prefix = name.partition(".")[0]
        if (dialect := find_dialect(prefix)) is None:
            if not self.allow_unregistered:
                note = "pass -allow-unregistered-dialect to keep it as it is"
                raise self.error(f"the dialect of '{name}' is unknown", note, at=start)
        elif not dialect.allows_unknown_ops:
            raise self.error(f"the {prefix} dialect has no op '{name}'", at=start)

    # Regions

    def argument(self, type: Type | None = None) -> Argument:
        """`%name: type {attributes} loc(...)`; or just `%name`, if the caller knows the type."""
        match = self.expect_pattern(_ARGUMENT, "an argument such as %name")
        attributes, location = {}, None
        if type is None:
            self.expect(":")
            type, attributes = self.type(), self.optional_dictionary()
            location = self.optional_location()
        start = match.start()
        return Argument(match[1], type, start, location or self.location(start), attributes)

    def successor(self) -> Block:
        match = self.expect_pattern(_LABEL, "a block such as ^name")
        return self._labels.setdefault(match[1], (Block(), match.start()))[0]

    def region(self, arguments: Sequence[Argument] = ()) -> Region:
        """From `{` to `}`. With no arguments, `{}` has no block."""
        self.descend()
        saved = self._values, self._labels, self._default_dialect, self.op_start
        if self._holder.isolated:
            self._values = _Values()
        self._labels = {}
        self._default_dialect = self._holder.default_dialect or self._default_dialect
        outer_names = len(self._values.defined)
        region = self._blocks(arguments)
        for name, (block, position) in self._labels.items():
            if block.parent is None:
                raise self.error(f"the block ^{name} is never defined", at=position)
        if self._values is not saved[0]:
            self._check_all_defined()
        while len(self._values.defined) > outer_names:
            self._values.defined.popitem()
        self._values, self._labels, self._default_dialect, self.op_start = saved
        self.ascend()
        return region

    def terminated_region(self, terminator: str, arguments: Sequence[Argument] = ()) -> Region:
        """For syntax that may leave out a last `terminator` that has no operands."""
        region = self.region(arguments)
        block = region.blocks[-1] if region.blocks else region.append(Block())
        if block.last is None or not block.last.spec.terminator:
            block.append(Operation(terminator, location=self.location(self.op_start)))
        return region

    def _blocks(self, arguments: Sequence[Argument]) -> Region:
        self.expect("{")
        region = Region()
        if arguments and self.peek("^"):
            raise self.error("the entry block has its arguments already, so it takes no label")
        if arguments or not (self.peek("^") or self.peek("}")):
            self._add_arguments(region.append(Block()), arguments)
        while not self.accept("}"):
            if self.at_end:
                raise self.expected("'}'")
            if self.peek("^"):
                self._labelled_block(region)
            else:
                region.blocks[-1].append(self.operation())
        return region

    def _labelled_block(self, region: Region) -> None:
        start, block = self.position, self.successor()
        if block.parent is not None:
            raise self.error("a block of this name is defined already", at=start)
        arguments = self.delimited("(", self.argument, ")") if self.peek("(") else []
        self.expect(":")
        self._add_arguments(region.append(block), arguments)

    def _add_arguments(self, block: Block, arguments: Sequence[Argument]) -> None:
        for each in arguments:
            self._define(each.name, [block.add_argument(each.type, each.location)], each.position)
