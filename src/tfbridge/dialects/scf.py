"""Structured control flow on scalar conditions."""

from collections.abc import Sequence

from tfbridge.dialects import arith
from tfbridge.dialects.func.syntax import parse_return, print_return
from tfbridge.ir import (
    Dialect,
    Operation,
    Parser,
    Printer,
    Region,
    Rewrite,
    Rewriter,
    Type,
    canonicalizer,
    constant_attribute,
    constant_builder,
    i1,
    op_parser,
    op_printer,
    region_edges,
    region_flow,
    region_selector,
    region_verifier,
    spell_types,
    verifier,
)
from tfbridge.ir.text.parser import Argument, Use

IF, WHILE, YIELD, CONDITION = "scf.if", "scf.while", "scf.yield", "scf.condition"

dialect = Dialect("scf")
dialect.declare("if", operands=1, regions=2, single_block=True, recursive_effects=True)
dialect.declare("while", regions=2, single_block=True, recursive_effects=True)
dialect.declare("yield", results=0, terminator=True, pure=True, parents=(IF, WHILE))
dialect.declare("condition", results=0, terminator=True, pure=True, parents=(WHILE,))

constant_builder("scf.*")(arith.build_constant)
region_edges(IF)(region_flow.branch_edges)
region_edges(WHILE)(region_flow.while_edges)
region_selector(IF)(region_flow.first_if_true)
op_parser(YIELD)(parse_return)
op_printer(YIELD)(print_return)


@op_parser(IF)
def _parse_if(p: Parser, name: str) -> Operation:
    condition = p.resolve(p.use(), i1)
    types = p.result_types() if p.accept("->") else []
    if_true = p.terminated_region(YIELD)
    if_false = p.terminated_region(YIELD) if p.accept_keyword("else") else Region()
    return Operation(name, [condition], types, p.optional_dictionary(), [if_true, if_false])


@op_printer(IF)
def _print_if(p: Printer, op: Operation) -> None:
    results = f" -> ({spell_types(op.result_types)})" if op.results else ""
    p.write(f" {p.name(op.operands[0])}{results} ")
    p.region(op.regions[0], terminators=bool(op.results))
    if op.regions[1].blocks:
        p.write(" else ")
        p.region(op.regions[1], terminators=bool(op.results))
    p.write(p.dictionary(op.attributes))


def _verify_flow(op: Operation, what: str, given: Sequence[Type], wanted: Sequence[Type]) -> None:
    if given != wanted:
        raise op.error(f"needs ({spell_types(wanted)}) as {what}, but has ({spell_types(given)})")


def _ending(op: Operation, region: Region, name: str) -> Operation:
    if not region.blocks or region.entry.terminator.name != name:
        raise op.error(f"needs region {op.regions.index(region)} to end with '{name}'")
    return region.entry.terminator


@region_verifier(IF)
def _verify_if(op: Operation) -> None:
    _verify_flow(op, "its condition", op.operand_types, [i1])
    for region in op.regions if op.results or op.regions[1].blocks else op.regions[:1]:
        yielded = _ending(op, region, YIELD).operand_types
        _verify_flow(op, "what a branch yields", yielded, op.result_types)
        _verify_flow(op, "the arguments of a branch", region.entry.argument_types, [])


@canonicalizer(IF)
def _inline_known_branch(op: Operation, b: Rewriter) -> Rewrite:
    if (known := constant_attribute(op.operands[0])) is None:
        return None
    taken = op.regions[0 if known else 1]
    return b.inline_block(taken.entry) if taken.blocks else ()


@op_parser(WHILE)
def _parse_while(p: Parser, name: str) -> Operation:
    def assignment() -> tuple[Argument, Use]:
        argument = p.argument(i1)  # Its type comes later.
        p.expect("=")
        return argument, p.use()

    carried = p.delimited("(", assignment, ")") if p.peek("(") else []
    p.expect(":")
    signature = p.function_type()
    operands = p.resolve_all([use for _, use in carried], signature.inputs)
    typed = zip(carried, signature.inputs, strict=True)
    before = p.region([argument._replace(type=type) for (argument, _), type in typed])
    p.expect_keyword("do")
    regions = [before, p.region()]
    attributes = p.optional_dictionary(keyword=True)
    return Operation(name, operands, signature.results, attributes, regions)


@op_printer(WHILE)
def _print_while(p: Printer, op: Operation) -> None:
    pairs = zip(op.body.arguments, op.operands, strict=True)
    if carried := ", ".join(f"{p.name(inner)} = {p.name(outer)}" for inner, outer in pairs):
        p.write(f" ({carried})")
    p.write(f" : {p.functional_type(op)} ")
    p.region(op.regions[0], entry_arguments=False)
    p.write(" do ")
    p.region(op.regions[1])
    p.write(p.dictionary(op.attributes, keyword=True))


@region_verifier(WHILE)
def _verify_while(op: Operation) -> None:
    before, after = op.regions
    forwarded = _ending(op, before, CONDITION).operand_types[1:]
    yielded = _ending(op, after, YIELD).operand_types
    _verify_flow(op, "the condition's arguments", before.entry.argument_types, op.operand_types)
    _verify_flow(op, "what the condition forwards", forwarded, op.result_types)
    _verify_flow(op, "the body's arguments", after.entry.argument_types, op.result_types)
    _verify_flow(op, "what the body yields", yielded, op.operand_types)


@op_parser(CONDITION)
def _parse_condition(p: Parser, name: str) -> Operation:
    condition = p.resolve(p.enclosed("(", p.use, ")"), i1)
    attributes = p.optional_dictionary()
    return Operation(name, [condition, *p.typed_operands()], (), attributes)


@op_printer(CONDITION)
def _print_condition(p: Printer, op: Operation) -> None:
    condition, *forwarded = op.operands
    p.write(f"({p.name(condition)}){p.dictionary(op.attributes)}{p.typed_names(forwarded)}")


@verifier(CONDITION)
def _verify_condition(op: Operation) -> None:
    _verify_flow(op, "its condition", op.operand_types[:1], [i1])
