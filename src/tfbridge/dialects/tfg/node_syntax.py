"""The syntax of nodes and region ops, which leaves out the types of controls."""

from collections.abc import Collection, Sequence

from tfbridge.dialects.tf_type import control, opaque_tensor
from tfbridge.dialects.tfg.ops import (
    ASSIGNED_DEVICE,
    CASE,
    CONDITION,
    DEVICE,
    FOR,
    FUNCTIONAL_OPS,
    GET_RESULT,
    IF,
    NAME,
    SEGMENTS,
    WHILE,
    YIELD,
    controls,
    data,
    data_types,
    new_op,
)
from tfbridge.ir import (
    FunctionType,
    IntAttr,
    Operation,
    Parser,
    Printer,
    Region,
    Value,
    i32,
    op_parser,
    op_printer,
    prints_generic,
    result_names,
    spell_types,
)
from tfbridge.ir.text.parser import Use
from tfbridge.ir.types import spell_results

_CLAUSES = {"device": DEVICE, "assigned_device": ASSIGNED_DEVICE, "name": NAME}
_BOUNDS = ("from", "to", "by")
_READ_AS_OTHER_OPS = ("call", "module")


@result_names("tfg.*")
def _name_results(op: Operation) -> dict[int, str]:
    if op.results[-1].type is not control:
        return {}
    stem = "outs" if op.name in FUNCTIONAL_OPS else op.name.removeprefix("tfg.")
    return {0: stem} | {len(op.results) - 1: "ctl"}


@prints_generic("tfg.*")
def _is_irregular(op: Operation) -> bool:
    if op.spec.registered:
        return False
    name = op.name.removeprefix("tfg.")
    is_plain = name.isascii() and name.isidentifier() and name not in _READ_AS_OTHER_OPS
    has_one_control = bool(op.results) and controls(op.results) == [op.results[-1]]
    return bool(op.regions) or not is_plain or not has_one_control


def parse_data(p: Parser) -> list[Use]:
    return p.delimited("(", p.use, ")") if p.peek("(") else []


def _parse_controls(p: Parser) -> list[Value]:
    return p.delimited("[", lambda: p.resolve(p.use(), control), "]") if p.peek("[") else []


def parse_signature(p: Parser) -> FunctionType:
    """`: (types) -> (types)`, just `: types` for the operands, or nothing."""
    if not p.accept(":"):
        return FunctionType((), ())
    if not p.peek("("):
        return FunctionType(tuple(p.types()), ())
    inputs = p.delimited("(", p.type, ")")
    return FunctionType(tuple(inputs), tuple(p.result_types() if p.accept("->") else ()))


def _finish(
    p: Parser,
    name: str,
    uses: Sequence[Use],
    tokens: Sequence[Value],
    regions: Sequence[Region] = (),
    first: Sequence[Value] = (),
) -> Operation:
    """Reads the attributes and types that end an op. `first` are operands with known types."""
    attributes, signature = p.optional_dictionary(), parse_signature(p)
    operands = [*first, *p.resolve_all(uses, signature.inputs), *tokens]
    return new_op(name, operands, signature.results, attributes, regions)


def data_text(p: Printer, values: Sequence[Value]) -> str:
    return f"({p.names(given)})" if (given := data(values)) else ""


def _controls_text(p: Printer, op: Operation) -> str:
    return f" [{p.names(tokens)}]" if (tokens := controls(op.operands)) else ""


def types_text(values: Sequence[Value]) -> str:
    return f" : {spell_types(types)}" if (types := data_types(values)) else ""


def _attributes_text(p: Printer, op: Operation, omit: Collection[str] = (SEGMENTS,)) -> str:
    return p.dictionary(op.attributes, omit)


def _inputs_text(op: Operation) -> str:
    return f" : ({spell_types(data_types(op.operands))})"


def _results_text(op: Operation) -> str:
    return f" -> ({spell_types(types)})" if (types := data_types(op.results)) else ""


def _functional_text(op: Operation) -> str:
    return f"{_inputs_text(op)} -> {spell_results(data_types(op.results))}"


@op_parser("tfg.*")
def _parse_node(p: Parser, name: str) -> Operation:
    uses, tokens, clauses = parse_data(p), _parse_controls(p), {}
    for keyword, key in _CLAUSES.items():
        if p.accept_keyword(keyword):
            clauses[key] = p.enclosed("(", p.string, ")")
    op = _finish(p, name, uses, tokens)
    op.attributes |= clauses
    return op


@op_printer("tfg.*")
def _print_node(p: Printer, op: Operation) -> None:
    p.write(data_text(p, op.operands) + _controls_text(p, op))
    printed = []
    for keyword, key in _CLAUSES.items():
        if isinstance(text := op.attributes.get(key), str):
            p.write(f" {keyword}({p.attribute(text)})")
            printed.append(key)
    p.write(_attributes_text(p, op, printed))
    results = _results_text(op)
    p.write(_inputs_text(op) + results if results else types_text(op.operands))


@op_parser(GET_RESULT)
def _parse_get_result(p: Parser, name: str) -> Operation:
    node = p.resolve(p.enclosed("(", p.use, ")"), opaque_tensor)
    attributes, output = p.optional_dictionary(), p.string()
    p.expect(":")
    attributes |= {"name": output, "number": IntAttr(p.integer(), i32)}
    return Operation(name, [node], [opaque_tensor], attributes)


@op_printer(GET_RESULT)
def _print_get_result(p: Printer, op: Operation) -> None:
    p.write(data_text(p, op.operands) + _attributes_text(p, op, op.spec.properties))
    p.write(f" {p.attribute(op.attributes['name'])} : {int(op.attributes['number'])}")


@op_parser(YIELD, CONDITION)
def _parse_terminator(p: Parser, name: str) -> Operation:
    answer = []
    if name == CONDITION:
        use = p.use()
        p.expect(":")
        answer = [p.resolve(use, p.type())]
    return _finish(p, name, parse_data(p), _parse_controls(p), first=answer)


@op_printer(YIELD, CONDITION)
def _print_terminator(p: Printer, op: Operation) -> None:
    values, space = op.operands, ""
    if op.name == CONDITION:
        p.write(p.typed_names(values[:1]))
        values, space = values[1:], " " if data(values[1:]) else ""
    p.write(space + data_text(p, values) + _controls_text(p, op))
    p.write(_attributes_text(p, op) + types_text(values))


def _region_after(p: Parser, keyword: str) -> Region:
    p.expect_keyword(keyword)
    return p.region()


def _print_regions(p: Printer, op: Operation, separators: Sequence[str]) -> None:
    for separator, region in zip(separators, op.regions, strict=False):
        p.write(separator)
        p.region(region)
    p.write(_attributes_text(p, op))


@op_parser(*IF.names("Region"))
def _parse_if(p: Parser, name: str) -> Operation:
    uses, tokens = [p.use()], _parse_controls(p)
    return _finish(p, name, uses, tokens, [_region_after(p, "then"), _region_after(p, "else")])


@op_parser(*CASE.names("Region"))
def _parse_case(p: Parser, name: str) -> Operation:
    uses, tokens = [p.use()], _parse_controls(p)
    return _finish(p, name, uses, tokens, p.separated(p.region) if p.peek("{") else [])


@op_printer(*IF.names("Region"), *CASE.names("Region"))
def _print_conditional(p: Printer, op: Operation) -> None:
    p.write(f" {p.name(op.operands[0])}{_controls_text(p, op)}")
    is_if = op.name in IF.names("Region")
    _print_regions(p, op, [" then ", " else "] if is_if else [" ", *[", "] * len(op.regions)])
    p.write(_functional_text(op))


@op_parser(*WHILE.names("Region"))
def _parse_while(p: Parser, name: str) -> Operation:
    uses, tokens = parse_data(p), _parse_controls(p)
    return _finish(p, name, uses, tokens, [p.region(), _region_after(p, "do")])


@op_printer(*WHILE.names("Region"))
def _print_while(p: Printer, op: Operation) -> None:
    p.write(data_text(p, op.operands) + _controls_text(p, op))
    _print_regions(p, op, [" ", " do "])
    if data((*op.operands, *op.results)):
        p.write(_functional_text(op))


@op_parser(*FOR.names("Region"))
def _parse_for(p: Parser, name: str) -> Operation:
    uses, tokens, bounds = parse_data(p), _parse_controls(p), []
    for keyword in _BOUNDS:
        p.expect_keyword(keyword)
        bounds.append(p.use())
    return _finish(p, name, [*bounds, *uses], tokens, [p.region()])


@op_printer(*FOR.names("Region"))
def _print_for(p: Printer, op: Operation) -> None:
    p.write(data_text(p, op.operands[len(_BOUNDS) :]) + _controls_text(p, op))
    for keyword, bound in zip(_BOUNDS, op.operands, strict=False):
        p.write(f" {keyword} {p.name(bound)}")
    _print_regions(p, op, [" "])
    p.write(_inputs_text(op) + _results_text(op))
