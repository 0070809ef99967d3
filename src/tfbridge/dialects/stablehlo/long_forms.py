"""Reading the custom forms of reductions, convolutions and custom calls. They print as generic."""

import re

import numpy as np

from tfbridge.ir import (
    Attribute,
    Block,
    Builder,
    DenseArray,
    DenseElements,
    OpaqueAttribute,
    Operation,
    Parser,
    Region,
    Value,
    attribute_parser,
    i1,
    i64,
    op_parser,
)

_LAYOUTS = re.compile(r"\[[\w, ?]*\]\s*x\s*\[[\w, ?]*\]\s*->\s*\[[\w, ?]*\]")
_WINDOW_FIELDS = {
    "stride": "window_strides",
    "pad": "padding",
    "lhs_dilate": "lhs_dilation",
    "rhs_dilate": "rhs_dilation",
    "reverse": "window_reversal",
}


def register_long_forms(dialect: str) -> None:
    op_parser(f"{dialect}.reduce")(_parse_reduce)
    op_parser(f"{dialect}.convolution")(_parse_convolution)
    op_parser(f"{dialect}.custom_call")(_parse_custom_call)
    for mnemonic in ("dot", "gather", "scatter"):
        _register_dimension_numbers(f"{dialect}.{mnemonic}")


def _register_dimension_numbers(name: str) -> None:
    @attribute_parser(name)
    def parse(p: Parser) -> Attribute:
        """They stay text, but on one line and with no trailing comma."""
        fields = " ".join(p.skip_angle_brackets()[1:-1].split()).rstrip(",")
        return OpaqueAttribute(f"#{name}<{fields}>")


def _integers(p: Parser, name: str, field: str = "") -> Attribute:
    start, listed = p.position, p.attribute()
    try:
        array = np.array(listed, np.bool_ if field == "reverse" else np.int64)
        array = array.reshape((-1, 2) if field == "pad" else -1)
    except (TypeError, ValueError, OverflowError):
        raise p.error("expected a list of integers", at=start) from None
    if field == "pad" or name.startswith("mhlo."):
        return DenseElements(array)
    return DenseArray(array.tolist(), i1 if field == "reverse" else i64)


def _expect_field(p: Parser, field: str) -> None:
    p.expect_keyword(field)
    p.expect("=")


def _parse_reduce(p: Parser, name: str) -> Operation:
    inputs, initials = [], []
    while p.accept("("):
        inputs.append(p.use())
        p.expect_keyword("init")
        p.expect(":")
        initials.append(p.use())
        p.expect(")")
        p.accept(",")
    applied = p.identifier("the name of an op") if p.accept_keyword("applies") else None
    p.expect_keyword("across")
    _expect_field(p, "dimensions")
    attributes = {"dimensions": _integers(p, name)} | p.optional_dictionary()
    p.expect(":")
    signature = p.function_type()
    operands = p.resolve_all([*inputs, *initials], signature.inputs)
    if not operands:
        raise p.error(f"'{name}' needs something to reduce", at=p.op_start)
    region = _applying(p, name, applied, operands[-1]) if applied else _reducer(p)
    return Operation(name, operands, signature.results, attributes, [region])


def _applying(p: Parser, name: str, applied: str, initial: Value) -> Region:
    block = Block([initial.type] * 2)
    b = Builder.at_end(block, p.location(p.op_start))
    b.create(name.replace(".reduce", ".return"), [b.value(applied, block.arguments, initial.type)])
    return Region(block)


def _reducer(p: Parser) -> Region:
    p.expect_keyword("reducer")
    firsts, seconds = [], []
    while p.accept("("):
        firsts.append(p.argument())
        p.expect(",")
        seconds.append(p.argument())
        p.expect(")")
    return p.region([*firsts, *seconds])


def _parse_convolution(p: Parser, name: str) -> Operation:
    uses = p.delimited("(", p.use, ")")
    _expect_field(p, "dim_numbers")
    layouts = p.expect_pattern(_LAYOUTS, "layouts such as [b, 0, f]x[0, i, o]->[b, 0, f]")[0]
    attributes = {"dimension_numbers": OpaqueAttribute(f"#{name.split('.')[0]}.conv<{layouts}>")}
    p.expect(",")
    _expect_field(p, "window")

    def field() -> None:
        if (key := p.peek_identifier()) not in _WINDOW_FIELDS:
            raise p.expected(f"one of {', '.join(_WINDOW_FIELDS)}")
        _expect_field(p, key)
        attributes[_WINDOW_FIELDS[key]] = _integers(p, name, key)

    p.delimited("{", field, "}")
    return p.typed_operation(name, uses, attributes)


def _parse_custom_call(p: Parser, name: str) -> Operation:
    target = p.symbol_name()
    return p.typed_operation(name, p.delimited("(", p.use, ")"), {"call_target_name": target})
