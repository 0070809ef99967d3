"""The custom syntax of the `func` dialect."""

from collections.abc import Sequence

from tfbridge.dialects.func.signatures import (
    CALL,
    FUNC,
    RETURN,
    VISIBILITIES,
    Attributes,
    argument_attributes,
    function_type,
    has_body,
    result_attributes,
    set_argument_attributes,
    set_result_attributes,
)
from tfbridge.ir import (
    FunctionType,
    Operation,
    Parser,
    Printer,
    Region,
    SymbolRef,
    Type,
    op_parser,
    op_printer,
)
from tfbridge.ir.text.parser import Argument

_IN_SIGNATURE = ("sym_name", "sym_visibility", "function_type", "arg_attrs", "res_attrs")


def _parse_attributed_type(p: Parser) -> tuple[Type, Attributes]:
    return p.type(), p.optional_dictionary()


def parse_visibility(p: Parser) -> str | None:
    return next(filter(p.accept_keyword, VISIBILITIES), None)


def parse_results(p: Parser) -> list[tuple[Type, Attributes]]:
    """`-> type`, `-> (type {attributes}, ...)` or nothing."""
    if not p.accept("->"):
        return []
    if p.peek("("):
        return p.delimited("(", lambda: _parse_attributed_type(p), ")")
    return [(p.type(), {})]


@op_parser(FUNC)
def _parse_function(p: Parser, name: str) -> Operation:
    visibility = parse_visibility(p)
    attributes = {"sym_name": p.symbol_name()}
    named: list[Argument] = []

    def parameter() -> tuple[Type, Attributes]:
        if not p.peek("%"):
            return _parse_attributed_type(p)
        named.append(p.argument())
        return named[-1].type, named[-1].attributes

    inputs, results = p.delimited("(", parameter, ")"), parse_results(p)
    signature = FunctionType(tuple(t for t, _ in inputs), tuple(t for t, _ in results))
    extra = p.optional_dictionary(keyword=True) | {"function_type": signature}
    if visibility:
        attributes["sym_visibility"] = visibility
    body = p.region(named) if p.peek("{") else Region()
    function = Operation(name, attributes=extra | attributes, regions=[body])
    set_argument_attributes(function, [each for _, each in inputs])
    set_result_attributes(function, [each for _, each in results])
    return function


def _attributed(p: Printer, types: Sequence[Type], attributes: Sequence[Attributes]) -> str:
    return ", ".join(f"{t}{p.dictionary(each)}" for t, each in zip(types, attributes, strict=True))


@op_printer(FUNC)
def _print_function(p: Printer, op: Operation) -> None:
    signature = function_type(op)
    if visibility := op.attributes.get("sym_visibility"):
        p.write(f" {visibility}")
    if has_body(op):
        inputs = ", ".join(map(p.argument, op.body.arguments, argument_attributes(op)))
    else:
        inputs = _attributed(p, signature.inputs, argument_attributes(op))
    p.write(f" {p.attribute(SymbolRef(op.attributes['sym_name']))}({inputs})")
    if results := _attributed(p, signature.results, result_attributes(op)):
        first = signature.results[0]
        bare = results == first.text and not isinstance(first, FunctionType)
        p.write(f" -> {results}" if bare else f" -> ({results})")
    p.write(p.dictionary(op.attributes, _IN_SIGNATURE, keyword=True))
    if has_body(op):
        p.write(" ")
        p.region(op.regions[0], entry_arguments=False)


@op_parser(CALL)
def _parse_call(p: Parser, name: str) -> Operation:
    callee, uses = p.symbol_reference(), p.delimited("(", p.use, ")")
    return p.typed_operation(name, uses, {"callee": callee})


@op_printer(CALL)
def _print_call(p: Printer, op: Operation) -> None:
    p.write(f" {p.attribute(op.attributes['callee'])}({p.names(op.operands)})")
    p.write(f"{p.dictionary(op.attributes, ['callee'])} : {p.functional_type(op)}")


@op_parser(RETURN)
def parse_return(p: Parser, name: str) -> Operation:
    """`{attributes} %a, %b : type, type`, the form that most terminators share."""
    attributes = p.optional_dictionary()
    return Operation(name, p.typed_operands(), (), attributes | p.optional_dictionary())


@op_printer(RETURN)
def print_return(p: Printer, op: Operation) -> None:
    p.write(p.dictionary(op.attributes) + p.typed_names(op.operands))
