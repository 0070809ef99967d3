from typing import NamedTuple

import numpy as np

from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.windows import Layout
from tfbridge.ir import Builder, Operation, Value, erase_dead_ops, f32, f64, function_pass

_ADDITIONS = (*traits.ADDITION, "tf.BiasAdd")


@function_pass("tfbridge-fold-batch-norm")
def fold_batch_norm(function: Operation) -> None:
    """Folds the scaling and shifting that follow a convolution or product into its weights.

    That covers batch norm for inference, fused or spelled out. Weights are constants, and the
    arguments marked `tfbridge.weight`. Types narrower than float32 would round, and are left.
    """
    fixed = FixedValues(function)
    for op in function.walk(*traits.BATCH_NORM):
        _spell_out(op, fixed)
    for op in function.walk(*traits.LINEAR_LAYER):
        type, weights = op.result.type, op.operands[1]
        is_static = type.is_static and weights.type.is_static
        if is_static and type.element in (f32, f64) and weights in fixed:
            _absorb(op, fixed)
    erase_dead_ops(function)


def _channel_axis(op: Operation) -> int:
    data_format = op.attributes.get("data_format", "NHWC")
    return Layout.of(data_format, len(op.results[0].type.dims)).feature


def _along(b: Builder, vector: Value, axis: int, rank: int) -> Value:
    """The vector in the shape that broadcasts along `axis`."""
    return tf.reshape(b, vector, [vector.type.size] + [1] * (rank - 1 - axis))


def _spell_out(op: Operation, fixed: FixedValues) -> None:
    x, scale, offset, mean, variance = op.operands
    y, *statistics = op.results
    if tf.attribute(op, "is_training") or any(each.use_count for each in statistics):
        return
    if not y.type.is_static or not all(each in fixed for each in op.operands[1:]):
        return
    axis, rank = _channel_axis(op), len(y.type.dims)
    if {each.type for each in op.operands[1:]} != {y.type.with_shape([y.type.dims[axis]])}:
        return
    b = Builder.before(op)
    epsilon = tf.constant(b, tf.attribute(op, "epsilon"), y.type.element)
    inverse_deviation = tf.build(b, "Rsqrt", tf.build(b, "AddV2", variance, epsilon))
    factor = tf.build(b, "Mul", scale, inverse_deviation)
    shift = tf.build(b, "Sub", offset, tf.build(b, "Mul", mean, factor))
    scaled = tf.build(b, "Mul", x, _along(b, factor, axis, rank))
    y.replace_uses(tf.build(b, "AddV2", scaled, _along(b, shift, axis, rank)))
    op.erase()


class _Step(NamedTuple):
    op: Operation
    amount: Value
    """One number, or one for each channel."""


def _next_step(value: Value, axis: int, fixed: FixedValues) -> _Step | None:
    if value.use_count != 1:
        return None
    ((user, number),) = value.uses
    commutes = user.name in ("tf.Mul", *traits.ADDITION)
    if not commutes and (number or user.name not in ("tf.BiasAdd", "tf.Sub", "tf.RealDiv")):
        return None
    amount, shape = user.operands[1 - number], value.type.dims
    if user.result.type is not value.type or not amount.type.is_static or amount not in fixed:
        return None
    if user.name == "tf.BiasAdd":
        return _Step(user, amount) if _channel_axis(user) == axis else None
    sizes = enumerate(amount.type.dims, len(shape) - len(amount.type.dims))
    return _Step(user, amount) if all(size == 1 or at == axis for at, size in sizes) else None


def _absorb(linear: Operation, fixed: FixedValues) -> None:
    """Makes `linear(x, w)` and its steps into `linear(x, w * scale) + shift`."""
    axis, type = _channel_axis(linear), linear.result.type
    steps: list[_Step] = []
    while step := _next_step(steps[-1].op.result if steps else linear.result, axis, fixed):
        steps.append(step)
    if not steps or steps[-1].op.parent is not linear.parent:
        return
    if len(steps) == 1 and steps[0].op.name in (*_ADDITIONS, "tf.Sub"):
        return
    last = steps[-1].op
    b, channels = Builder.before(last), type.dims[axis]
    scale = tf.constant(b, np.ones(channels), type.element)
    shift = tf.constant(b, np.zeros(channels), type.element)
    for op, amount in steps:
        name = "AddV2" if op.name in _ADDITIONS else op.name
        vector = tf.reshape(b, amount, [amount.type.size])
        shift = tf.build(b, name, shift, vector)
        if op.name in ("tf.Mul", "tf.RealDiv"):
            scale = tf.build(b, name, scale, vector)
    x, weights = linear.operands
    scaled = tf.build(b, "Mul", weights, tf.reshape(b, scale, _scale_shape(linear, channels)))
    y = b.create(linear.name, [x, scaled], [type], linear.attributes)
    y.location = linear.location
    last.replace([tf.build(b, "AddV2", y.result, _along(b, shift, axis, len(type.dims)))])


def _scale_shape(linear: Operation, channels: int) -> list[int]:
    """The shape in which one factor for each output channel broadcasts over the weights."""
    if linear.name == "tf.DepthwiseConv2dNative":
        return list(linear.operands[1].type.dims[2:])
    return [channels, 1] if linear.attributes.get("transpose_b") else [channels]
