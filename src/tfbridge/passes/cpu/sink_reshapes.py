"""Moving reshapes out from between ops that could be fused."""

import math

from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.windows import is_nhwc
from tfbridge.ir import Builder, Operation, Value, function_pass
from tfbridge.ir.dominance import earliest


@function_pass("tfbridge-sink-reshapes")
def sink_reshapes(function: Operation) -> None:
    """Moves a reshape past the biases and activations after it, which then join the op before it.

    A convolution in one dimension is followed by such a reshape, and so is group norm.
    """
    for reshape in function.walk("tf.Reshape", "tf.Squeeze"):
        x = reshape.operands[0]
        if x.op and x.use_count == 1 and x.type.rank and reshape.result.type.rank:
            while chain := _chain(reshape):
                _sink(reshape, chain)


def _chain(reshape: Operation) -> list[Operation]:
    """The fewest elementwise ops after it that nothing else reads, but for the last."""
    inside, chain, pending = {reshape.result}, [], set(reshape.users)
    while pending and all(op.parent is reshape.parent for op in pending):
        op = earliest(pending)
        if not _can_go_before(op, reshape, inside):
            break
        chain.append(op)
        pending.remove(op)
        if not pending:
            return chain
        inside.add(op.result)
        pending.update(op.users)
    return []


def _can_go_before(op: Operation, reshape: Operation, inside: set[Value]) -> bool:
    is_bias = op.name == "tf.BiasAdd" and is_nhwc(op)
    if not (is_bias or op.name in traits.ELEMENTWISE) or op.result.type is not reshape.result.type:
        return False
    before, after = (each.type.shape or () for each in (reshape.operands[0], reshape.result))
    # The last axis may have been split, as into the heads of attention.
    tails = [after[n:] for n in range(len(after)) if len(before) > 1 and before[-1]]
    whole = [each for each in tails if math.prod(size or 0 for size in each) == before[-1]]
    others = [(), *whole] if is_bias or op.name in traits.BROADCASTING else []
    return all(each in inside or each.type.shape in others for each in op.operands)


def _sink(reshape: Operation, chain: list[Operation]) -> None:
    x, last = reshape.operands[0], chain[-1]
    reshape.result.replace_uses(x)
    last.result.replace_uses(reshape.result)
    inside = {x, *(op.result for op in chain)}
    for op in chain:
        for number, each in enumerate(op.operands):
            if each not in inside and (each.type.rank or 0) > 1:
                op.set_operand(number, tf.reshape(Builder.before(op), each, [each.type.size]))
        op.result.type = x.type
        op.attributes.pop("_output_shapes", None)
    reshape.move_after(last)
    reshape.set_operand(0, last.result)
