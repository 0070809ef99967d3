"""The rules of graphs and their nodes."""

from tfbridge.dialects.tf.types import compatible, is_reference, plain_element, without_ref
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
)
from tfbridge.errors import plural
from tfbridge.ir import Operation, TensorType, Type, Value, i1, i32, verifier

_DATA_INPUT_COUNTS = {
    ISLAND: 0,
    CONTROL_TRIGGER: 0,
    ENTER: 1,
    EXIT: 1,
    LOOP_COND: 1,
    SWITCH: 2,
    SWITCH_N: 2,
    SINK: 2,
}


@verifier(*_DATA_INPUT_COUNTS, MERGE, SOURCE, FETCH)
def _verify_edges(op: Operation) -> None:
    data = data_inputs(op)
    if data != op.operands[: len(data)]:
        raise op.error("has a data operand after a control operand")
    if len(data) != (wanted := _DATA_INPUT_COUNTS.get(op.name, len(data))):
        raise op.error(f"takes {plural(wanted, 'data operand')}, but has {len(data)}")
    if op.spec.results != 0 and not (op.results and op.results[-1].type is control):
        raise op.error(f"needs {control} as its last result")


def _verify_body(op: Operation, terminator: str) -> Operation:
    if not op.regions[0].blocks:
        raise op.error("needs a block in its region")
    if op.body.arguments:
        raise op.error("takes no block arguments", "use the values from outside directly")
    if (end := op.body.terminator).name != terminator:
        raise end.error(f"cannot end a '{op.name}', which ends with '{terminator}'")
    return end


def _verify_handed_out(end: Operation, values: list[Value], results: tuple[Value, ...]) -> None:
    if len(values) != len(results):
        raise end.error(
            f"gives {plural(len(values), 'value')} for {plural(len(results), 'result')}"
        )
    for value, result in zip(values, results, strict=True):
        if value.type is control:
            raise end.error(f"gives a control as result {result.index}, which must be data")
        if value.type is not result.type:
            raise end.error(f"gives {value.type} for result {result.index}, which is {result.type}")


@verifier(GRAPH)
def _verify_graph(graph: Operation) -> None:
    for node in graph.body if graph.regions[0].blocks else ():
        if node.spec.dialect != graph.spec.dialect or node.name == GRAPH:
            raise node.error(f"cannot stand directly in a '{GRAPH}'", f"put it in a '{ISLAND}'")
    fetch = _verify_body(graph, FETCH)
    _verify_handed_out(fetch, data_inputs(fetch), graph.results)


@verifier(ISLAND)
def _verify_island(island: Operation) -> None:
    end = _verify_body(island, YIELD)
    _verify_handed_out(end, list(end.operands), island.results[:-1])


def _verify_tensor_of(op: Operation, role: str, value: Value, element: Type) -> None:
    if not isinstance(value.type, TensorType) or without_ref(value.type.element) is not element:
        raise op.error(f"needs a tensor of {element} as its {role}, not {value.type}")


def _broadcastable(first: Type, second: Type) -> bool:
    elements = {plain_element(each) for each in (first, second)}
    pairs = zip(reversed(first.shape or ()), reversed(second.shape or ()), strict=False)
    return len(elements) == 1 and all(a == b or a in (1, None) or b in (1, None) for a, b in pairs)


def _verify_forwarded(op: Operation, data: Value, output: Value) -> None:
    if not (isinstance(data.type, TensorType) and isinstance(output.type, TensorType)):
        raise op.error(f"forwards tensors only, not {data.type} as {output.type}")
    makes_ref = is_reference(output.type) and op.name in (MERGE, SWITCH_N)
    if makes_ref and data.type.element is not output.type.element:
        raise op.error(f"cannot make the reference {output.type} from {data.type}")
    if not _broadcastable(data.type, output.type):
        raise op.error(f"cannot forward {data.type} as {output.type}")


@verifier(SWITCH, SWITCH_N)
def _verify_switch(op: Operation) -> None:
    outputs = op.results[:-1]
    if op.name == SWITCH:
        _verify_tensor_of(op, "predicate", op.operands[1], i1)
    else:
        _verify_tensor_of(op, "index", op.operands[1], i32)
        if op.attributes.get("num_outs") != len(outputs):
            raise op.error(f"needs num_outs = {len(outputs)}, the number of its outputs")
    for output in outputs:
        _verify_forwarded(op, op.operands[0], output)


@verifier(MERGE)
def _verify_merge(op: Operation) -> None:
    if not (inputs := data_inputs(op)):
        raise op.error("needs at least one data operand")
    _verify_tensor_of(op, "value index", op.results[1], i32)
    for data in inputs:
        _verify_forwarded(op, data, op.results[0])


@verifier(ENTER, EXIT)
def _verify_frame_crossing(op: Operation) -> None:
    _verify_forwarded(op, op.operands[0], op.results[0])


@verifier(ENTER)
def _verify_enter(op: Operation) -> None:
    op.required("frame_name", str)
    op.required("is_constant", bool, False)
    op.required("parallel_iterations", int, 1)


@verifier(LOOP_COND)
def _verify_loop_cond(op: Operation) -> None:
    _verify_tensor_of(op, "input", op.operands[0], i1)
    _verify_tensor_of(op, "output", op.results[0], i1)


@verifier(SOURCE)
def _verify_source(op: Operation) -> None:
    link = op.results[1]
    if link.type is not token:
        raise op.error(f"needs {token} as its second result")
    if link.use_count != 1 or link.users[0].name != SINK:
        raise op.error(f"must give its token to one '{SINK}', and to nothing else")


@verifier(SINK)
def _verify_sink(op: Operation) -> None:
    link, data = op.operands[:2]
    if (source := link.defined_by(SOURCE)) is None or link.type is not token:
        raise op.error(f"needs the token of a '{SOURCE}' as its first operand")
    if not compatible(data.type, source.results[0].type):
        raise op.error(f"feeds {data.type} to a source of {source.results[0].type}")
