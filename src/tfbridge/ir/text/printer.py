"""Printing ops, in generic or custom syntax."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping

from tfbridge.gc_pause import paused_gc
from tfbridge.ir.attributes import Attribute
from tfbridge.ir.core import Block, Operation, Region, Value
from tfbridge.ir.locations import Location
from tfbridge.ir.registry import Hook
from tfbridge.ir.text.naming import Names
from tfbridge.ir.text.spelling import (
    spell_attribute,
    spell_dictionary,
    spell_location,
    spell_string,
)
from tfbridge.ir.types import spell_results, spell_types

op_printer = Hook[Callable[["Printer", Operation], None]]()
"""Writes what follows the op's name, a leading space included."""
prints_generic = Hook[Callable[[Operation], bool]]()
"""For ops whose custom syntax cannot say everything: whether this one must do without."""


def to_text(
    op: Operation,
    *,
    generic: bool = False,
    debug_info: bool = False,
    local_scope: bool = False,
    elide_above: int | None = None,
) -> str:
    """`debug_info` adds locations, which `local_scope` keeps inline instead of in aliases.

    Tensors with more than `elide_above` elements are left out.
    """
    scope = op
    while not scope.spec.isolated and scope.parent_op is not None:
        scope = scope.parent_op
    with paused_gc():
        printer = Printer(Names(scope, generic), generic, debug_info, local_scope, elide_above)
        printer.operation(op)
        return printer.finish()


Operation.printer = to_text


class Printer:
    """The printer of MLIR text, which the custom syntax of each dialect also calls.

    `write`, `newline`, `region` and `operation` add to the output; the rest return text.
    """

    def __init__(
        self,
        names: Names,
        generic: bool,
        debug_info: bool,
        local_scope: bool,
        elide_above: int | None,
    ) -> None:
        self.debug_info = debug_info
        self._names = names
        self._generic = generic
        self._local_scope = local_scope
        self._elide_above = elide_above
        self._parts: list[str] = []
        self._indent = ""
        self._default_dialect = "builtin"
        self._aliases: dict[str, str] = {}
        self.write = self._parts.append

    def finish(self) -> str:
        aliases = [f"\n{alias} = loc({text})" for text, alias in self._aliases.items()]
        return "".join([*self._parts, *aliases, "\n"])

    def newline(self) -> None:
        self.write("\n" + self._indent)

    def name(self, value: Value) -> str:
        return self._names.values.get(value, "<<UNKNOWN SSA VALUE>>")

    def rename(self, value: Value, name: str) -> None:
        """For an argument whose name the syntax implies."""
        self._names.values[value] = name

    def names(self, values: Iterable[Value]) -> str:
        return ", ".join(map(self.name, values))

    def typed_names(self, values: Collection[Value]) -> str:
        """` %a, %b : type, type`, or nothing for no values."""
        types = spell_types(value.type for value in values)
        return f" {self.names(values)} : {types}" if values else ""

    def block_name(self, block: Block) -> str:
        return self._names.blocks.get(block, "^INVALID")

    def attribute(self, value: Attribute) -> str:
        return spell_attribute(value, self._elide_above)

    def dictionary(
        self, attributes: Mapping[str, Attribute], omit: Collection[str] = (), keyword: bool = False
    ) -> str:
        """` {a = 1}` or ` attributes {a = 1}`; nothing if no attribute is left."""
        if omit:
            attributes = {name: value for name, value in attributes.items() if name not in omit}
        if not attributes:
            return ""
        text = spell_dictionary(attributes, self._elide_above)
        return f" attributes {text}" if keyword else f" {text}"

    def functional_type(self, op: Operation) -> str:
        return f"({spell_types(op.operand_types)}) -> {spell_results(op.result_types)}"

    def argument(self, value: Value, attributes: Mapping[str, Attribute] | None = None) -> str:
        """`%arg0: type {attributes}`, and its location if those are printed."""
        where = f" loc({spell_location(value.location)})" if self.debug_info else ""
        return f"{self.name(value)}: {value.type}{self.dictionary(attributes or {})}{where}"

    def operation(self, op: Operation) -> None:
        # An op's location is numbered before those of the ops inside it.
        where = self._location(op.location) if self.debug_info else None
        if op.results:
            self.write(f"{self._names.definitions[op]} = ")
        custom = None if self._generic else op_printer.get(op.name)
        if custom is None or ((needs := prints_generic.get(op.name)) and needs(op)):
            self.generic_form(op)
        else:
            dialect, _, mnemonic = op.name.partition(".")
            self.write(mnemonic if dialect == self._default_dialect else op.name)
            custom(self, op)
        if where is not None:
            self.write(f" loc({where})")

    def generic_form(self, op: Operation) -> None:
        """From the quoted name to the type."""
        self.write(f"{spell_string(op.name)}({self.names(op.operands)})")
        if op.successors:
            self.write(f"[{', '.join(map(self.block_name, op.successors))}]")
        inherent = op.spec.properties
        if properties := {n: value for n, value in op.attributes.items() if n in inherent}:
            self.write(f" <{spell_dictionary(properties, self._elide_above)}>")
        for number, region in enumerate(op.regions):
            self.write(", " if number else " (")
            self.region(region, empty_entry=True)
        closing = ")" if op.regions else ""
        others = self.dictionary(op.attributes, properties)
        self.write(f"{closing}{others} : {self.functional_type(op)}")

    def region(
        self,
        region: Region,
        *,
        entry_arguments: bool = True,
        terminators: bool = True,
        empty_entry: bool = False,
    ) -> None:
        """From `{` to `}`. The flags say whether to print what custom syntax may imply."""
        outer = self._indent, self._default_dialect
        self._default_dialect = region.parent.spec.default_dialect if region.parent else ""
        self.write("{")
        sources: dict[Block, list[Block]] = {}
        for block in region.blocks:
            for target in block.last.successors if block.last else ():
                sources.setdefault(target, []).append(block)
        for number, block in enumerate(region.blocks):
            if number or (entry_arguments and block.arguments) or (empty_entry and not block.first):
                self._label(block, sources.get(block, []) if number else None)
            self._indent += "  "
            for op in block:
                if terminators or op.next is not None or not op.spec.terminator:
                    self.newline()
                    self.operation(op)
            self._indent = outer[0]
        self._default_dialect = outer[1]
        self.newline()
        self.write("}")

    def _label(self, block: Block, sources: list[Block] | None) -> None:
        self.newline()
        arguments = ", ".join(map(self.argument, block.arguments))
        self.write(self.block_name(block) + (f"({arguments}):" if arguments else ":"))
        if sources is not None:
            listed = ", ".join(map(self.block_name, sources))
            count = "pred" if len(sources) == 1 else f"{len(sources)} preds"
            self.write(f"  // {count}: {listed}" if sources else "  // no predecessors")

    def _location(self, location: Location) -> str:
        if self._local_scope:
            return spell_location(location)
        text = spell_location(location, self._location)
        return self._aliases.setdefault(text, f"#loc{len(self._aliases) or ''}")
