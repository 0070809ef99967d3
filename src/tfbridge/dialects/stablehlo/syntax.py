"""The custom syntax of the commonest StableHLO and MHLO ops. The rest use the generic form."""

from collections.abc import Iterable

from tfbridge.dialects.func.syntax import parse_return, print_return
from tfbridge.ir import (
    ComplexType,
    DenseElements,
    FunctionType,
    IntegerType,
    OpaqueAttribute,
    Operation,
    Parser,
    Printer,
    op_parser,
    op_printer,
    prints_generic,
    result_names,
    verifier,
)

_ALWAYS_FUNCTIONAL = ("is_finite", "complex", "select")


def register_common_forms(dialect: str, elementwise: Iterable[str], plain: Iterable[str]) -> None:
    for mnemonic in elementwise:
        op_parser(f"{dialect}.{mnemonic}")(parse_operands_and_types)
        op_printer(f"{dialect}.{mnemonic}")(_print_elementwise)
    for mnemonic in plain:
        op_parser(f"{dialect}.{mnemonic}")(parse_operands_and_types)
    op_printer(f"{dialect}.reshape")(_print_functional)
    op_parser(f"{dialect}.return")(parse_return)
    op_printer(f"{dialect}.return")(print_return)
    op_parser(f"{dialect}.compare")(_parse_compare)
    op_parser(f"{dialect}.constant")(parse_constant)
    op_printer(f"{dialect}.constant")(_print_constant)
    verifier(f"{dialect}.constant")(_verify_constant)
    prints_generic(f"{dialect}.constant")(_has_other_type)
    if dialect == "stablehlo":
        result_names("stablehlo.constant")(_name_constant)


def parse_operands_and_types(p: Parser, name: str) -> Operation:
    """`%a, %b {attributes} : type`, with one type for all or a function type."""
    uses = p.enclosed("(", p.uses, ")") if p.peek("(") else p.uses()
    attributes = p.optional_dictionary()
    p.expect(":")
    *leading, last = p.types()
    mnemonic = name.partition(".")[2]
    if isinstance(last, FunctionType):
        inputs, results = list(last.inputs), list(last.results)
    elif p.accept("->"):
        inputs, results = [*leading, last], [p.type()]
    elif isinstance(last.element, ComplexType) and mnemonic == "complex":
        inputs, results = [last.with_element(last.element.part)] * 2, [last]
    elif mnemonic == "optimization_barrier":
        inputs = results = [*leading, last]
    else:
        inputs, results = [*leading, *[last] * (len(uses) - len(leading))], [last]
    return Operation(name, p.resolve_all(uses, inputs), results, attributes)


def _print_functional(p: Printer, op: Operation) -> None:
    p.write(f" {p.names(op.operands)}{p.dictionary(op.attributes)} : {p.functional_type(op)}")


def _print_elementwise(p: Printer, op: Operation) -> None:
    if set(op.operand_types) != {op.result.type} or op.spec.mnemonic in _ALWAYS_FUNCTIONAL:
        _print_functional(p, op)
    else:
        p.write(f" {p.names(op.operands)}{p.dictionary(op.attributes)} : {op.result.type}")


def _parse_compare(p: Parser, name: str) -> Operation:
    dialect = name.partition(".")[0]
    direction = p.identifier("a direction such as EQ")
    attributes = {
        "comparison_direction": OpaqueAttribute(f"#{dialect}<comparison_direction {direction}>")
    }
    uses = []
    while p.accept(","):
        if p.peek("%"):
            uses.append(p.use())
        else:
            order = f"#{dialect}<comparison_type {p.identifier()}>"
            attributes["compare_type"] = OpaqueAttribute(order)
    return p.typed_operation(name, uses, attributes)


def parse_constant(p: Parser, name: str) -> Operation:
    attributes = p.optional_dictionary()
    start, value = p.position, p.attribute()
    if not isinstance(value, DenseElements):
        raise p.error(f"'{name}' needs a dense tensor as its value", at=start)
    return Operation(name, (), [value.type], attributes | {"value": value})


def _print_constant(p: Printer, op: Operation) -> None:
    p.write(f"{p.dictionary(op.attributes, ['value'])} {p.attribute(op.attributes['value'])}")


def _verify_constant(op: Operation) -> None:
    if "value" not in op.attributes:
        raise op.error("needs the attribute 'value'")


def _has_other_type(op: Operation) -> bool:
    return getattr(op.attributes["value"], "type", None) is not op.result.type


def _name_constant(op: Operation) -> dict[int, str]:
    return {0: "c" if isinstance(op.result.type.element, IntegerType) else "cst"}
