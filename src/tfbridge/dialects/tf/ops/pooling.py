"""Pooling and its gradients."""

from collections.abc import Sequence

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.dimensions import checks_ranks, operand_shape, shape_in_operand
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.ops.sliding import layout_of, spatial_steps, window_counts
from tfbridge.dialects.tf.traits import family
from tfbridge.ir import Operation, Shape


def _pooled(op: Operation, ksize: Sequence[int] | None, strides: Sequence[int] | None) -> Shape:
    layout = layout_of(op)
    x = operand_shape(op, 0, layout.rank)
    if ksize is None or strides is None:
        return (None,) * layout.rank
    spatial = window_counts(op, layout, x, spatial_steps(layout, ksize, "ksize"), strides)
    channels = x[layout.feature]
    step = 1 if op.name == "tf.MaxPoolWithArgmax" else strides[layout.feature]
    return layout.arrange(x[0], spatial, None if channels is None else -(-channels // step))


@shape_rule(*traits.POOL, "tf.MaxPoolWithArgmax")
def _pool_shape(op: Operation, known: Known) -> list[Shape]:
    return [_pooled(op, attribute(op, "ksize"), attribute(op, "strides"))] * len(op.results)


@shape_rule("tf.MaxPoolV2")
def _dynamic_pool_shape(op: Operation, known: Known) -> Shape:
    return _pooled(op, known.ints(op.operands[1]), known.ints(op.operands[2]))


@shape_rule("tf.AvgPoolGrad", "tf.AvgPool3DGrad")
def _average_gradient_shape(op: Operation, known: Known) -> Shape:
    return shape_in_operand(op, known, 0, layout_of(op).rank)


@shape_rule(*family("MaxPool3DGrad MaxPoolGrad MaxPoolGradV2 MaxPoolGradWithArgmax"))
def _max_gradient_shape(op: Operation, known: Known) -> Shape:
    return operand_shape(op, 0, layout_of(op).rank)


@shape_rule(*family("MaxPool3DGradGrad MaxPoolGradGrad MaxPoolGradGradV2"))
def _second_gradient_shape(op: Operation, known: Known) -> Shape:
    return operand_shape(op, 1, layout_of(op).rank)


checks_ranks("tf.MaxPoolGrad", orig_input=4, orig_output=4, grad=4)
