"""Legalization of a TPU program for the compiler that takes a GraphDef."""

from collections import Counter

from tfbridge.analysis.tpu import host_transfers as transfers
from tfbridge.analysis.tpu.markers import SHARDING, XLA_SHARDING
from tfbridge.dialects import func
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.attributes import ShapeAttr
from tfbridge.dialects.tf.ops.xla.host_compute import host_function
from tfbridge.ir import Attribute, Block, Builder, Operation, SymbolRef, insert_symbol, module_pass

_GRAPH_HOST_COMPUTE = "tf.XlaHostCompute"
_TRANSFERS = (_GRAPH_HOST_COMPUTE, transfers.SEND_TO_HOST, transfers.RECEIVE_FROM_HOST)
_PASSES_TOKENS = frozenset(
    {*_TRANSFERS, *calls.FUNCTIONAL_CONTROL_FLOW, *calls.CALLS, "tf.XlaCallModule"}
    | {*calls.REGION_CONTROL_FLOW, func.FUNC}
)


@module_pass("prepare-tpu-computation-for-tf-export")
def prepare_tpu_computation_for_tf_export(module: Operation) -> None:
    """Rewrites host transfers and argument shardings into forms that a GraphDef can hold.

    The order of the transfers, which a graph would lose, goes into `_xla_token_input_nodes`.
    """
    for function in func.functions(module):
        _shard_arguments(function)
    for op in module.walk(transfers.HOST_COMPUTE):
        if op.attributes.get("manual_sharding") is not True:  # XlaHostCompute cannot say this.
            _rewrite_host_compute(op)
    for op in module.walk(transfers.SEND_TO_HOST):
        op.attributes["key"] = transfers.to_host_key(op.required("key", str))
    for op in module.walk(transfers.RECEIVE_FROM_HOST):
        op.attributes["key"] = transfers.to_device_key(op.required("key", str))
    _chain_tokens(module)


def _shard_arguments(function: Operation) -> None:
    b = Builder.at_start(function.body, function.location)
    attributes = [dict(each) for each in func.argument_attributes(function)]
    for argument, its_attributes in zip(function.body.arguments, attributes, strict=True):
        if sharding := its_attributes.pop(SHARDING, None):
            both = {"sharding": sharding, XLA_SHARDING: sharding}
            op = b.create("tf.XlaSharding", (), [argument.type], both)
            argument.replace_uses(op.result)
            op.append_operand(argument)
    func.set_argument_attributes(function, attributes)


def _rewrite_host_compute(op: Operation) -> None:
    attributes: dict[str, Attribute] = {
        "ancestors": (),
        "cost_estimate_ns": 1_000_000,
        "key": "",
        "shapes": tuple(ShapeAttr(type.shape) for type in op.result_types),
        "tpu_core": 0,
        **calls.stored_attributes(op, "send_key", "recv_key"),
    }
    if function := host_function(op):
        name = insert_symbol(op, _shape_graph(op, function))
        attributes["shape_inference_graph"] = SymbolRef(name)
    op.replace_with(_GRAPH_HOST_COMPUTE, op.operands, attributes)


def _shape_graph(op: Operation, function: Operation) -> Operation:
    """The host's function, fed by a receive and ending in a send, as shape inference wants it."""
    if not func.has_body(function):
        raise op.error("needs a function called host_func in its host_mlir_module")
    body, end = function.body, function.body.terminator
    b = Builder.at_start(body, op.location)
    key = b.value(transfers.PROGRAM_KEY, (), transfers.PROGRAM_KEY_TYPE)
    sending, returning = (
        {"key": op.required(name, str), "device_ordinal": 0} for name in ("send_key", "recv_key")
    )
    receive = b.create(transfers.RECEIVE_AT_HOST, [key], body.argument_types, sending)
    for argument, value in zip(body.arguments, receive.results, strict=True):
        argument.replace_uses(value)
    Builder.before(end).create(transfers.SEND_FROM_HOST, [*end.operands, key], (), returning)
    return function.detach()


def _chain_tokens(module: Operation) -> None:
    involved = set()
    for op in transfers.communicating_ops(module, lambda op: op.name in _TRANSFERS):
        if op.name not in _PASSES_TOKENS:
            raise op.error("runs host transfers, which only calls, conditionals and loops may do")
        involved.add(op)
    latest: dict[Block, str] = {}
    counts = Counter[str]()
    for op in module.walk():
        if op in involved and op.name != func.FUNC:
            stem = op.location.node_name or op.name
            name = f"{stem}_{counts[stem]}" if counts[stem] else stem
            counts[stem] += 1
            op.attributes["_xla_original_oc_node_name"] = name
            op.attributes["_xla_token_input_nodes"] = (latest.get(op.block, "_xla_token_arg_node"),)
            latest[op.block] = name
