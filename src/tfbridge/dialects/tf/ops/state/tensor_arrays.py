"""TensorArrays and stacks, the mutable forerunners of tensor lists."""

from tfbridge.dialects.tf.dimensions import carrying, joined, leading_size, merged
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import fixed_shapes, held_shape, scalars, stated_shape
from tfbridge.dialects.tf.traits import family
from tfbridge.ir import Operation, Shape

_HANDLE = (2,)
"""These handles are vectors, from the days when they held a container and a name."""

shape_rule(*(f"tf.TensorArray{verb}V3" for verb in ("Write", "Scatter", "Split", "Size")))(scalars)
shape_rule(*family("TensorArrayV3 TensorArrayGradV3 TensorArrayGradWithShape"))(
    fixed_shapes(_HANDLE, ())
)


@shape_rule("tf.TensorArrayReadV3")
def _element_shape(op: Operation, known: Known) -> Shape:
    handle = op.operands[0]
    creator = handle.defined_by("tf.TensorArrayV3")
    stated = stated_shape(creator, "element_shape") if creator else None
    return merged(held_shape(handle), stated, "elements")


@shape_rule("tf.TensorArrayGatherV3")
def _gather_rule(op: Operation, known: Known) -> Shape:
    element = merged(_element_shape(op, known), stated_shape(op, "element_shape"), "elements")
    return joined((leading_size(op.operands[1]),), element)


@shape_rule("tf.TensorArrayConcatV3")
def _concat_rule(op: Operation, known: Known) -> list[Inferred]:
    return [joined((None,), stated_shape(op, "element_shape_except0")), (None,)]


@shape_rule("tf.StackPushV2")
def _push_rule(op: Operation, known: Known) -> Inferred:
    return carrying(op.operands[1], op.operands[1].type.shape)
