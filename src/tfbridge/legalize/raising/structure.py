"""Control flow, calls, and ops that only pass values on."""

from tfbridge.dialects import func, tf
from tfbridge.dialects.tf.counterparts import UNARY
from tfbridge.ir import Operation, Value, to_bytes
from tfbridge.legalize.raising.builder import Raised, Raiser, rule
from tfbridge.legalize.raising.reading import CONTROL_FLOW, mnemonic, producer
from tfbridge.legalize.raising.reductions import top_k


@rule(*CONTROL_FLOW)
def control_flow(b: Raiser, op: Operation, *operands: Value) -> Raised:
    if any(type.rank is None for type in op.result_types):
        return None
    regions = [region.take() for region in op.regions]
    for region in regions:
        region.entry.end_with("tf.Yield")
    attributes = {"parallel_iterations": 10} if mnemonic(op) == "while" else {}
    name = f"tf.{mnemonic(op).title()}Region"
    attributes["is_stateless"] = False
    return b.create(name, operands, op.result_types, attributes, regions).results


@rule("optimization_barrier")
def barrier(b: Raiser, op: Operation, *operands: Value) -> Raised:
    return operands


@rule("get_tuple_element")
def tuple_element(b: Raiser, op: Operation, packed: Value) -> Raised:
    packing = producer(packed, "tuple")
    return packing.operands[op.attributes["index"]] if packing else None


def _known_function(b: Raiser, op: Operation, name: str) -> Raised:
    """JAX wraps the CHLO ops that it serializes, under names such as `mhlo.erf`."""
    dialect, _, stem = name.partition(".")
    if dialect in ("chlo", "mhlo") and stem in UNARY:
        return b.op(UNARY[stem], *op.operands)
    if name in ("chlo.top_k", "mhlo.topk") and op.results[0].type.shape:
        k = op.results[0].type.shape[-1]
        largest = op.attributes.get("mhlo.attributes", {}).get("largest", True)
        return top_k(b, op.operands[0], k) if largest and k is not None else None
    return None


@rule("custom_call")
def custom_call(b: Raiser, op: Operation, *operands: Value) -> Raised:
    target = op.attributes["call_target_name"]
    if target == "shape_assertion":
        if b.plain:
            message = op.attributes.get("error_message", "")
            b.create(
                "tf.Assert", [operands[0], b.const(to_bytes(message), tf.string), *operands[1:]]
            )
        return []
    return operands if target == "Sharding" else _known_function(b, op, target)


@rule("composite")
def composite(b: Raiser, op: Operation, *operands: Value) -> Raised:
    callee = {"callee": op.attributes["decomposition"]}
    known = _known_function(b, op, op.attributes["name"])
    return known or b.create(func.CALL, operands, op.result_types, callee).results
