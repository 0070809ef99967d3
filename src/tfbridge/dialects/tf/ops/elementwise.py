"""Shape rules of the ops that work on each element alone."""

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.dimensions import broadcast, common_shape
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import shape_of_operand
from tfbridge.ir import Operation, Shape

shape_rule(*traits.UNARY, "tf.ClipByValue")(shape_of_operand(0))


@shape_rule(*traits.SAME_SHAPES, "tf.Cross")
def _one_shape(op: Operation, known: Known) -> Shape:
    return common_shape((type.shape for type in op.operand_types), "each operand")


@shape_rule(*traits.BROADCASTING - traits.EQUALITY)
def broadcast_shape(op: Operation, known: Known | None = None) -> Shape:
    return broadcast(*[operand.type.shape for operand in op.operands])


@shape_rule(*traits.EQUALITY)
def _equality_shape(op: Operation, known: Known) -> Shape:
    if attribute(op, "incompatible_shape_error"):
        return broadcast_shape(op)
    # Shapes that do not broadcast give one scalar, so the rank is open while they may not.
    x, y = (type.shape for type in op.operand_types)
    if x is None or y is None:
        return None
    pairs = list(zip(reversed(x), reversed(y), strict=False))
    if any(None in pair and 1 not in pair for pair in pairs):
        return None
    return broadcast(x, y) if all(a == b or 1 in (a, b) for a, b in pairs) else ()
