"""Where `tf-opt` knows less than our rules do. Its output is matched unless inference is strict."""

from tfbridge.dialects import func
from tfbridge.ir import Operation, Type


def is_left_alone(op: Operation) -> bool:
    is_comparison = op.name in ("tf.Equal", "tf.NotEqual")
    return is_comparison and "incompatible_shape_error" not in op.attributes


def limited(op: Operation, inferred: list[Type]) -> list[Type]:
    """As much of `inferred` as TensorFlow finds."""
    if op.name == "tf.Conv2D" and op.operands[1].type.shape is None:
        return [type.with_shape((*(type.shape or ())[:1], None, None, None)) for type in inferred]
    return inferred


def forgets_declared_type(op: Operation) -> bool:
    """Whether the result takes the operand's type even if it declares a more exact one."""
    if op.name != "tf.ZerosLike" or op.result.type.is_static or op.operands[0].type.shape is None:
        return False
    is_plain = op.result.type.element is op.operands[0].type.element
    return is_plain and all(user.name == func.RETURN for user in op.users)
