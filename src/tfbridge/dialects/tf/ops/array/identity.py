"""Ops that hand their operand on, perhaps after a check, and those that stand for an input."""

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.dimensions import carrying, merged
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import as_stated, like_each_operand, like_first_operand
from tfbridge.dialects.tf.replacing import if_substitutable
from tfbridge.ir import Operation, Value, folder
from tfbridge.ir.types import refine_shape, shapes_compatible

_COPIES = traits.IDENTITY - {"tf.IdentityN"}


shape_rule(*_COPIES, "tf.GuaranteeConst", "tf.DebugGradientIdentity", "tf.Print")(
    like_first_operand
)
shape_rule("tf.CheckNumerics", "tf.CheckNumericsV2", "tf.DebugIdentityV2", "tf.DebugIdentityV3")(
    like_first_operand
)


shape_rule("tf.IdentityN")(like_each_operand)


# A default value does not bind what is fed.
shape_rule("tf.Placeholder", "tf.PlaceholderV2", "tf.PlaceholderWithDefault", "tf.ImmutableConst")(
    as_stated
)


@shape_rule("tf.EnsureShape")
def _ensured_shape(op: Operation, known: Known) -> Inferred:
    (x,) = op.operands
    return carrying(x, merged(x.type.shape, attribute(op, "shape").shape, "an input"))


@folder("tf.EnsureShape")
def _drop_proven_check(op: Operation) -> Value | None:
    (x,), wanted = op.operands, attribute(op, "shape").shape
    shape = x.type.shape
    if shape is None or wanted is None or not shapes_compatible(shape, wanted):
        return None
    return if_substitutable(op, x) if refine_shape(shape, wanted) == shape else None
