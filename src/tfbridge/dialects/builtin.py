"""Modules, and the cast that stands in for a missing conversion."""

from collections.abc import Mapping

from tfbridge.ir import (
    Attribute,
    Block,
    Dialect,
    Operation,
    Parser,
    Printer,
    Region,
    SymbolRef,
    Value,
    folder,
    op_parser,
    op_printer,
    spell_types,
    verifier,
)

MODULE = "builtin.module"
CAST = "builtin.unrealized_conversion_cast"

dialect = Dialect("builtin")
dialect.declare(
    "module",
    operands=0,
    results=0,
    regions=1,
    properties="sym_name sym_visibility",
    isolated=True,
    symbol_table=True,
    single_block=True,
    no_terminator=True,
    graph_regions=True,
    default_dialect="builtin",
)
dialect.declare("unrealized_conversion_cast", pure=True)


def new_module(attributes: Mapping[str, Attribute] | None = None) -> Operation:
    return Operation(MODULE, attributes=attributes, regions=[Region(Block())])


@op_parser(MODULE)
def _parse_module(p: Parser, name: str) -> Operation:
    attributes = {"sym_name": p.symbol_name()} if p.peek("@") else {}
    attributes |= p.optional_dictionary(keyword=True)
    body = p.region()
    if not body.blocks:
        body.append(Block())
    return Operation(name, attributes=attributes, regions=[body])


@op_printer(MODULE)
def _print_module(p: Printer, op: Operation) -> None:
    if "sym_name" in op.attributes:
        p.write(" " + p.attribute(SymbolRef(op.attributes["sym_name"])))
    p.write(p.dictionary(op.attributes, ["sym_name"], keyword=True) + " ")
    p.region(op.regions[0])


@verifier(MODULE)
def _verify_module(op: Operation) -> None:
    if not op.regions[0].blocks or op.body.arguments:
        raise op.error("needs one block, with no arguments")
    for name, value in op.attributes.items():
        if name in op.spec.properties:
            if not isinstance(value, str):
                raise op.error(f"needs a string for {name}")
        elif "." not in name:
            raise op.error(f"has the attribute '{name}', which lacks a dialect's prefix")


@op_parser(CAST)
def _parse_cast(p: Parser, name: str) -> Operation:
    operands = p.typed_operands()
    p.expect_keyword("to")
    return Operation(name, operands, p.types(), p.optional_dictionary())


@op_printer(CAST)
def _print_cast(p: Printer, op: Operation) -> None:
    results = spell_types(op.result_types)
    p.write(f"{p.typed_names(op.operands)} to {results}{p.dictionary(op.attributes)}")


@folder(CAST)
def _fold_cast(op: Operation) -> list[Value] | None:
    if op.operand_types == op.result_types:
        return list(op.operands)
    source = op.operands[0].defined_by(CAST) if op.operands else None
    if source and source.results == tuple(op.operands) and source.operand_types == op.result_types:
        return list(source.operands)
    return None
