"""The custom syntax of the `tf_device` dialect."""

from tfbridge.dialects.func.syntax import parse_return, print_return
from tfbridge.dialects.tf_device.replicate import SIZES, Replicate
from tfbridge.dialects.tf_device.structure import RECEIVE, REMOTE_RUN, REPLICATE, RETURN, SEND
from tfbridge.errors import plural
from tfbridge.ir import DenseArray, Operation, Parser, Printer, Value, i32, op_parser, op_printer
from tfbridge.ir.text.parser import Argument

_PEER = {SEND: "dst_host", RECEIVE: "src_host"}

op_parser(RETURN)(parse_return)
op_printer(RETURN)(print_return)


@op_parser(REPLICATE)
def _parse_replicate(p: Parser, name: str) -> Operation:
    start = p.op_start
    replicated: list[tuple[Argument, list[Value]]] = []
    packed: list[tuple[Argument, list[Value]]] = []

    def binding() -> None:
        is_replicated = p.peek("[")
        uses = p.delimited("[", p.use, "]") if is_replicated else [p.use()]
        p.expect_keyword("as")
        argument = p.argument()
        values = [p.resolve(use, argument.type) for use in uses]
        (replicated if is_replicated else packed).append((argument, values))

    if p.peek("("):
        p.delimited("(", binding, ")")
    attributes = p.optional_dictionary()
    if not isinstance(n := attributes.get("n"), int) or not 2 <= n < 1 << 24:
        raise p.error(f"'{name}' needs a number of replicas, n, of 2 or more", at=start)
    for argument, values in replicated:
        if len(values) != n:
            given = plural(len(values), "value")
            raise p.error(f"%{argument.name} has {given} for {n} replicas", at=start)
    attributes.setdefault(SIZES, DenseArray([n * len(replicated), len(packed)], i32))

    region = p.terminated_region(RETURN, [argument for argument, _ in (*replicated, *packed)])
    body = region.entry
    if len(region.blocks) > 1 or body.terminator.name != RETURN:
        raise p.error(f"'{name}' needs one block, which ends with '{RETURN}'", at=start)
    operands = [value for _, values in (*replicated, *packed) for value in values]
    types = [type for type in body.terminator.operand_types for _ in range(n)]
    return Operation(name, operands, types, attributes, [region])


@op_printer(REPLICATE)
def _print_replicate(p: Printer, op: Operation) -> None:
    replicate = Replicate(op)

    def binding(argument: Value) -> str:
        names = p.names(replicate.operands(argument))
        source = names if replicate.is_packed(argument) else f"[{names}]"
        return f"{source} as {p.name(argument)}: {argument.type}"

    if op.operands:
        p.write(f"({', '.join(map(binding, op.body.arguments))})")
    p.write(p.dictionary(op.attributes, [SIZES]) + " ")
    p.region(op.regions[0], entry_arguments=False)


@op_parser(SEND, RECEIVE)
def _parse_transfer(p: Parser, name: str) -> Operation:
    sent = p.use() if name == SEND else None
    attributes = {"key": p.string(), _PEER[name]: p.string(), **p.optional_dictionary()}
    p.expect(":")
    type = p.type()
    if sent is None:
        return Operation(name, (), [type], attributes)
    return Operation(name, [p.resolve(sent, type)], (), attributes)


@op_printer(SEND, RECEIVE)
def _print_transfer(p: Printer, op: Operation) -> None:
    shown = "key", _PEER[op.name]
    words = [*map(p.name, op.operands), *(p.attribute(op.attributes[name]) for name in shown)]
    (value,) = (*op.operands, *op.results)
    p.write(f" {' '.join(words)}{p.dictionary(op.attributes, shown)} : {value.type}")


@op_parser(REMOTE_RUN)
def _parse_remote_run(p: Parser, name: str) -> Operation:
    attributes = {"host": p.string(), "callee": p.symbol_reference()}
    return p.typed_operation(name, p.delimited("(", p.use, ")"), attributes)


@op_printer(REMOTE_RUN)
def _print_remote_run(p: Printer, op: Operation) -> None:
    host, callee = (p.attribute(op.attributes[name]) for name in ("host", "callee"))
    others = p.dictionary(op.attributes, ["host", "callee"])
    p.write(f" {host} {callee}({p.names(op.operands)}){others} : {p.functional_type(op)}")
