"""The syntax of graphs and functions. An argument `%x` brings its control, `%x.ctl`, with it."""

from collections.abc import Sequence

from tfbridge.dialects.func.signatures import (
    Attributes,
    argument_attributes,
    function_type,
    result_attributes,
)
from tfbridge.dialects.func.syntax import parse_results, parse_visibility
from tfbridge.dialects.tf_type import control
from tfbridge.dialects.tfg.functions import IN_SIGNATURE, argument_name, new_function
from tfbridge.dialects.tfg.node_syntax import data_text, parse_data, parse_signature, types_text
from tfbridge.dialects.tfg.ops import CONTROL_ATTRIBUTES, FUNC, GRAPH, RETURN, controls
from tfbridge.ir import (
    UNIT,
    UNKNOWN,
    Attribute,
    Block,
    Operation,
    Parser,
    Printer,
    Region,
    SymbolRef,
    Value,
    argument_names,
    op_parser,
    op_printer,
    symbol_name,
)


@op_parser(GRAPH)
def _parse_graph(p: Parser, name: str) -> Operation:
    attributes = {"version": p.attribute()} | p.optional_dictionary(keyword=True)
    body = p.region()
    return Operation(name, (), (), attributes, [body if body.blocks else Region(Block())])


@op_printer(GRAPH)
def _print_graph(p: Printer, op: Operation) -> None:
    others = p.dictionary(op.attributes, ["version"], keyword=True)
    p.write(f" {p.attribute(op.attributes['version'])}{others} ")
    p.region(op.regions[0])


@argument_names(FUNC)
def _name_arguments(op: Operation, region: Region) -> dict[int, str]:
    names: dict[int, str] = {}
    for argument in region.entry.arguments[::2]:
        if name := argument_name(op, argument):
            names |= {argument.index: name, argument.index + 1: f"{name}.ctl"}
    return names


@op_parser(FUNC)
def _parse_function(p: Parser, _name: str) -> Operation:
    attributes: dict[str, Attribute] = {}
    if visibility := parse_visibility(p):
        attributes["sym_visibility"] = visibility
    if p.accept_keyword("generic"):
        attributes["generic"] = UNIT
    attributes["sym_name"] = p.symbol_name()
    arguments, results = p.delimited("(", p.argument, ")"), parse_results(p)
    attributes = p.optional_dictionary(keyword=True) | attributes
    paired = [
        each for a in arguments for each in (a, a._replace(name=f"{a.name}.ctl", type=control))
    ]
    start, body = p.position, p.region(paired)
    if not body.blocks:
        raise p.error("a function needs a body that ends with 'return'", at=start)
    return new_function(attributes, body, [a.attributes for a in arguments], results, UNKNOWN)


def _print_column(p: Printer, opening: str, items: Sequence[str], indent: int) -> None:
    p.write(opening)
    for number, item in enumerate(items):
        if number:
            p.write(", ")
            p.newline()
            p.write(" " * (indent + len(opening)))
        p.write(item)
    p.write(")")


@op_printer(FUNC)
def _print_function(p: Printer, op: Operation) -> None:
    generic = " generic" if "generic" in op.attributes else ""
    visibility = f" {given}" if (given := op.attributes.get("sym_visibility")) else ""
    head = f"{visibility}{generic} {p.attribute(SymbolRef(symbol_name(op)))}("
    values = op.body.arguments
    for argument, token in zip(values[::2], values[1::2], strict=True):
        p.rename(token, f"{p.name(argument)}.ctl")
    arguments = list(map(p.argument, values[::2], argument_attributes(op)[::2]))
    # TensorFlow does not count the word `generic` when it lines the arguments up.
    _print_column(p, head, arguments, len(FUNC) - len(generic))
    if types := function_type(op).results:
        p.newline()
        pairs = zip(types, result_attributes(op), strict=True)
        _print_column(p, "     -> (", [f"{t}{p.dictionary(each)}" for t, each in pairs], 0)
    p.newline()
    p.write(f"{_function_attributes(p, op)} ")
    p.region(op.regions[0], entry_arguments=False)


def _function_attributes(p: Printer, op: Operation) -> str:
    """TensorFlow lists the op's own attributes after all others."""
    own = op.spec.properties
    groups = (
        p.dictionary(op.attributes, own),
        p.dictionary(op.attributes, {"sym_name", *IN_SIGNATURE, *(op.attributes.keys() - own)}),
    )
    entries = [group.strip()[1:-1] for group in groups if group]
    return f" attributes {{{', '.join(entries)}}}" if entries else ""


@op_parser(RETURN)
def _parse_return(p: Parser, name: str) -> Operation:
    def token() -> tuple[Value, Attributes]:
        return p.resolve(p.use(), control), p.optional_dictionary()

    uses = parse_data(p)
    tokens = p.delimited("[", token, "]") if p.peek("[") else []
    attributes = p.optional_dictionary() | {CONTROL_ATTRIBUTES: tuple(each for _, each in tokens)}
    values = p.resolve_all(uses, parse_signature(p).inputs)
    return Operation(name, [*values, *(value for value, _ in tokens)], (), attributes)


@op_printer(RETURN)
def _print_return(p: Printer, op: Operation) -> None:
    p.write(data_text(p, op.operands))
    pairs = zip(controls(op.operands), op.attributes[CONTROL_ATTRIBUTES], strict=True)
    if tokens := ", ".join(p.name(value) + p.dictionary(each) for value, each in pairs):
        p.write(f" [{tokens}]")
    p.write(p.dictionary(op.attributes, [CONTROL_ATTRIBUTES]) + types_text(op.operands))
