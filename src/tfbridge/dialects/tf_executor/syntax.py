"""The custom syntax of graphs and their nodes."""

from collections.abc import Sequence

from tfbridge.dialects.tf_executor.ops import (
    CONTROL_TRIGGER,
    ENTER,
    EXIT,
    FETCH,
    GRAPH,
    ISLAND,
    LOOP_COND,
    MERGE,
    SINK,
    SOURCE,
    SWITCH,
    SWITCH_N,
    YIELD,
    control,
    data_inputs,
    token,
    wrapped_op,
)
from tfbridge.ir import (
    Attribute,
    Block,
    Location,
    Operation,
    Parser,
    Printer,
    Region,
    TensorType,
    Type,
    Value,
    i1,
    i32,
    op_parser,
    op_printer,
    prints_generic,
    spell_attribute,
)
from tfbridge.ir.text.parser import Use

_PREDICATE, _INDEX = TensorType((), i1), TensorType((), i32)
_ENTER_DEFAULTS = {"parallel_iterations": 10, "is_constant": False}
_MAX_OUTPUTS = 1 << 20

# Graphs and islands


def _parse_body(p: Parser, name: str, terminator: str) -> Block:
    """One block, whose terminator may be left out."""
    region = p.terminated_region(terminator)
    if len(region.blocks) > 1:
        raise p.error(f"'{name}' holds one block, not {len(region.blocks)}", at=p.op_start)
    return region.entry


def _controls(p: Parser, uses: Sequence[Use]) -> list[Value]:
    return [p.resolve(use, control) for use in uses]


def _bracketed_controls(p: Parser) -> list[Value]:
    return _controls(p, p.delimited("(", p.use, ")")) if p.peek("(") else []


@op_parser(GRAPH)
def _parse_graph(p: Parser, name: str) -> Operation:
    body = _parse_body(p, name, FETCH)
    if (end := body.terminator).name != FETCH:
        raise p.error(f"'{name}' must end with '{FETCH}', not '{end.name}'", at=p.op_start)
    types = [value.type for value in data_inputs(end)]
    return Operation(name, (), types, p.optional_dictionary(), [Region(body)])


@op_printer(GRAPH)
def _print_body(p: Printer, op: Operation) -> None:
    p.write(" ")
    p.region(op.regions[0])
    p.write(p.dictionary(op.attributes))


@op_parser(ISLAND)
def _parse_island(p: Parser, name: str) -> Operation:
    location: Location = p.location(p.op_start)
    controls = _bracketed_controls(p)
    if p.accept_keyword("wraps"):
        p.descend()
        body = Block()
        op = body.append(p.generic_operation())
        p.ascend()
        location = op.location = p.optional_location() or op.location
        body.append(Operation(YIELD, op.results, location=location))
    else:
        body = _parse_body(p, name, YIELD)
    types = [*body.terminator.operand_types, control]
    attributes = p.optional_dictionary()
    return Operation(name, controls, types, attributes, [Region(body)], location=location)


@op_printer(ISLAND)
def _print_island(p: Printer, island: Operation) -> None:
    if island.operands:
        p.write(f"({p.names(island.operands)})")
    op, end = wrapped_op(island), island.body.terminator
    # The short form has room for one location, and for no attributes but the op's.
    is_plain = not island.attributes and not end.attributes
    if op and is_plain and island.location == op.location == end.location:
        p.write(" wraps ")
        p.generic_form(op)
    else:
        _print_body(p, island)


@op_parser(FETCH, YIELD)
def _parse_terminator(p: Parser, name: str) -> Operation:
    return Operation(name, p.typed_operands(), (), p.optional_dictionary())


@op_printer(FETCH, YIELD)
def _print_terminator(p: Printer, op: Operation) -> None:
    p.write(p.typed_names(op.operands) + p.dictionary(op.attributes))


# Nodes whose type is either that of their data or a whole signature


def _short_form(name: str, data: Type) -> tuple[list[Type], list[Type]]:
    """The data operands and results that one type stands for."""
    if name == SWITCH:
        return [data, _PREDICATE], [data, data, control]
    if name == MERGE:
        return [data, data], [data, _INDEX, control]
    return [data], [data, control]


def _parse_signature(
    p: Parser, name: str, uses: Sequence[Use], attributes: dict[str, Attribute]
) -> Operation:
    p.expect(":")
    if p.peek("("):
        signature = p.function_type()
        inputs, results = list(signature.inputs), list(signature.results)
    else:
        inputs, results = _short_form(name, _one_type(p, name))
    inputs += [control] * (len(uses) - len(inputs))
    operands = p.resolve_all(uses, inputs)
    return Operation(name, operands, results, attributes | p.optional_dictionary())


def _one_type(p: Parser, name: str) -> Type:
    types = p.types()
    if len(types) != 1:
        raise p.error(f"'{name}' takes one type, that of its data", at=p.op_start)
    return types[0]


def _signature(p: Printer, op: Operation) -> str:
    inputs, results = _short_form(op.name, op.results[0].type)
    # A result that nobody uses may lose its type on the way through text.
    is_short = [value.type for value in data_inputs(op)] == inputs and all(
        result.type is type or (op.name == MERGE and not result.use_count)
        for result, type in zip(op.results, results, strict=True)
    )
    return f" : {op.results[0].type if is_short else p.functional_type(op)}"


@op_parser(SWITCH, MERGE, LOOP_COND)
def _parse_node(p: Parser, name: str) -> Operation:
    return _parse_signature(p, name, p.uses(), {})


@op_printer(SWITCH, MERGE, LOOP_COND)
def _print_node(p: Printer, op: Operation) -> None:
    p.write(f" {p.names(op.operands)}{_signature(p, op)}{p.dictionary(op.attributes)}")


@op_parser(ENTER)
def _parse_enter(p: Parser, name: str) -> Operation:
    uses = p.uses()
    p.expect_keyword("frame")
    attributes: dict[str, Attribute] = {**_ENTER_DEFAULTS, "frame_name": p.string()}
    if p.accept_keyword("parallel_iterations"):
        attributes["parallel_iterations"] = p.integer()
    attributes["is_constant"] = p.accept_keyword("constant")
    return _parse_signature(p, name, uses, attributes)


@op_printer(ENTER)
def _print_enter(p: Printer, op: Operation) -> None:
    attributes = _ENTER_DEFAULTS | op.attributes
    p.write(f" {p.names(op.operands)} frame {spell_attribute(attributes['frame_name'])}")
    if attributes["parallel_iterations"] != _ENTER_DEFAULTS["parallel_iterations"]:
        p.write(f" parallel_iterations {int(attributes['parallel_iterations'])}")
    if attributes["is_constant"]:
        p.write(" constant")
    p.write(_signature(p, op) + p.dictionary(op.attributes, op.spec.properties))


# Nodes that spell only the type of their output


def _resolve_loosely(p: Parser, use: Use, usual: Type) -> Value:
    """The text leaves out this operand's type, which is usually but not always the same."""
    return p.resolve(use, p.defined_type(use) or usual)


@op_parser(SWITCH_N)
def _parse_switch_n(p: Parser, name: str) -> Operation:
    data = p.use()
    p.expect(",")
    index = p.use()
    p.expect_keyword("of")
    count = p.integer()
    if not 0 < count <= _MAX_OUTPUTS:
        raise p.error(f"'{name}' has 1 to {_MAX_OUTPUTS} outputs, not {count}", at=p.op_start)
    controls = _bracketed_controls(p)
    p.expect(":")
    type = _one_type(p, name)
    operands = [_resolve_loosely(p, data, type), _resolve_loosely(p, index, _INDEX), *controls]
    attributes = {"num_outs": count} | p.optional_dictionary()
    return Operation(name, operands, [*[type] * count, control], attributes)


@op_printer(SWITCH_N)
def _print_switch_n(p: Printer, op: Operation) -> None:
    p.write(f" {p.names(op.operands[:2])} of {len(op.results) - 1}")
    if len(op.operands) > 2:
        p.write(f" ({p.names(op.operands[2:])})")
    p.write(f" : {op.results[0].type}{p.dictionary(op.attributes, op.spec.properties)}")


@prints_generic(SWITCH_N)
def _outputs_differ(op: Operation) -> bool:
    return len(set(op.result_types[:-1])) != 1


@op_parser(EXIT)
def _parse_exit(p: Parser, name: str) -> Operation:
    data, *controls = p.separated(p.use)
    p.expect(":")
    type = _one_type(p, name)
    operands = [_resolve_loosely(p, data, type), *_controls(p, controls)]
    return Operation(name, operands, [type, control], p.optional_dictionary())


@op_parser(SOURCE)
def _parse_source(p: Parser, name: str) -> Operation:
    p.expect(":")
    return Operation(name, (), [_one_type(p, name), token, control], p.optional_dictionary())


@op_printer(EXIT, SOURCE)
def _print_output_type(p: Printer, op: Operation) -> None:
    operands = f" {p.names(op.operands)}" if op.operands else ""
    p.write(f"{operands} : {op.results[0].type}{p.dictionary(op.attributes)}")


@op_parser(SINK)
def _parse_sink(p: Parser, name: str) -> Operation:
    source = p.resolve(p.enclosed("[", p.use, "]"), token)
    data, *controls = p.separated(p.use)
    p.expect(":")
    operands = [source, p.resolve(data, _one_type(p, name)), *_controls(p, controls)]
    return Operation(name, operands, (), p.optional_dictionary())


@op_printer(SINK)
def _print_sink(p: Printer, op: Operation) -> None:
    source, *inputs = op.operands
    p.write(f"[{p.name(source)}] {p.names(inputs)} : {inputs[0].type}")
    p.write(p.dictionary(op.attributes))


@op_parser(CONTROL_TRIGGER)
def _parse_control_trigger(p: Parser, name: str) -> Operation:
    return Operation(name, _controls(p, p.uses()), [control], p.optional_dictionary())


@op_printer(CONTROL_TRIGGER)
def _print_control_trigger(p: Printer, op: Operation) -> None:
    # With no operands, the braces keep the next op's results from being read as operands.
    operands = f" {p.names(op.operands)}" if op.operands else ""
    p.write(operands + p.dictionary(op.attributes) or " {}")
