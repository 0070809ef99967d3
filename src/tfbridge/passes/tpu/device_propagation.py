"""Forward propagation of TPU placement along a graph's edges."""

from tfbridge.dialects import func, tf_executor
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.devices import device_of, device_type
from tfbridge.dialects.tf.names import DEVICE
from tfbridge.dialects.tf_executor import ENTER, EXIT, ISLAND, MERGE, SINK, SOURCE, SWITCH
from tfbridge.ir import Operation, Value, function_pass

_FOLLOW_INPUTS = {*traits.PLAIN_IDENTITY, "tf.Shape", ENTER, EXIT, MERGE, SWITCH, SINK}


@function_pass("tf-tpu-device-propagation")
def tpu_device_propagation(function: Operation) -> None:
    """Places identities, shapes, loop nodes and results on the TPU that holds all their inputs.

    Only what has no device yet is placed, and only in a function that is ready for export.
    """
    graph = tf_executor.graph_of(function)
    if graph is None or tuple(function.body.terminator.operands) != graph.results:
        return
    if any(node.name == ISLAND and not tf_executor.wrapped_op(node) for node in graph.body):
        return
    arguments = zip(function.body.arguments, func.argument_attributes(function), strict=True)
    tpus: dict[Value, str] = {
        v: its[DEVICE] for v, its in arguments if device_type(its.get(DEVICE)) == "TPU"
    }
    _propagate(graph, tpus)
    results = zip(graph.body.terminator.operands, func.result_attributes(function), strict=False)
    devices = [None if its.get(DEVICE) else tpus.get(value) for value, its in results]
    func.mark_results(function, DEVICE, devices)


def _propagate(graph: Operation, tpus: dict[Value, str]) -> None:
    pending = graph.body.without_terminator[::-1]
    while pending:
        node = pending.pop()
        op = tf_executor.wrapped_op(node) or node
        if not _carries_device(node) or (node.results and node.results[0] in tpus):
            continue
        if not device_of(op) and op.name in _FOLLOW_INPUTS and (tpu := _tpu_of_inputs(op, tpus)):
            op.attributes["device"] = tpu
            if op.name == SINK and (source := op.operands[0].op):
                source.attributes["device"] = tpu
                pending.append(source)
        if device_type(device_of(op)) == "TPU":
            for output in node.results[:-1]:
                tpus[output] = device_of(op)
                pending += filter(None, map(graph.body.ancestor_of, output.users))


def _carries_device(node: Operation) -> bool:
    if node.name in (SOURCE, SINK):
        # The two are one node of the exported graph.
        other = tf_executor.sink_of(node) if node.name == SOURCE else node.operands[0].op
        return other is not None and device_of(node) == device_of(other)
    return node.name in (ISLAND, ENTER, EXIT, MERGE, SWITCH)


def _tpu_of_inputs(op: Operation, tpus: dict[Value, str]) -> str | None:
    devices = {
        tpus.get(value)
        for value in tf_executor.data_inputs(op)
        if value.type is not tf_executor.token
        and not (op.name == SWITCH and value.defined_by(tf_executor.LOOP_COND))
    }
    return devices.pop() if len(devices) == 1 else None
