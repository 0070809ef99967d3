"""Folding the scales and shifts that follow a linear op into its weights."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.evaluation import evaluate_with_numpy
from tfbridge.dialects.tf.windows import Layout
from tfbridge.ir import Builder, Operation, Value, erase_dead_ops, f32, f64, function_pass

_ADDITIONS = (*traits.ADDITION, "tf.BiasAdd")
_SCALINGS = ("tf.Mul", "tf.RealDiv")
_IDENTITIES = {"tf.AddV2": 0, "tf.Mul": 1}
# A scale within this factor of one takes no ordinary weight out of float32's range.
_SAFE_SCALE = 2.0**32


@function_pass("tfbridge-fold-batch-norm")
def fold_batch_norm(function: Operation) -> None:
    """Folds the scaling and shifting that follow a convolution or product into its weights.

    That covers batch norm for inference, fused or spelled out. Weights are constants, and the
    arguments marked `tfbridge.weight`. Types narrower than float32 would round, and are left.

    Weights times an infinite scale would sum to NaN. So only a constant scale of ordinary size goes
    into the weights. Any other is applied afterwards, once, between one shift and one offset.
    """
    fixed = FixedValues(function)
    for op in function.walk(*traits.BATCH_NORM):
        _spell_out(op, fixed)
    for op in function.walk(*traits.LINEAR_LAYER):
        type, weights = op.result.type, op.operands[1]
        if (
            _channels(op)
            and weights.type.is_static
            and type.element in (f32, f64)
            and weights in fixed
        ):
            _absorb(op, fixed)
    erase_dead_ops(function)


def _channel_axis(op: Operation) -> int:
    data_format = op.attributes.get("data_format", "NHWC")
    return Layout.of(data_format, op.results[0].type.rank or 0).feature


def _channels(op: Operation) -> int | None:
    """Of its first result. The other sizes may be open."""
    shape = op.results[0].type.shape
    return shape[_channel_axis(op)] if shape else None


def _folded(b: Builder, name: str, *operands: Value) -> Value:
    """The op's result, as a constant if its operands are."""
    name = f"tf.{name.removeprefix('tf.')}"
    for number, operand in enumerate(operands if name in _IDENTITIES else ()):
        other, known = operands[1 - number], tf.constant_array(operand)
        if known is not None and other.type is operand.type and (known == _IDENTITIES[name]).all():
            return other
    op = tf.build_op(b, name, *operands)
    arrays = [array for each in operands if (array := tf.constant_array(each)) is not None]
    if len(arrays) == len(operands) and (results := evaluate_with_numpy(op, arrays)):
        return tf.constant(b, results[0], op.result.type.element)
    return op.result


def _reshaped(b: Builder, x: Value, shape: list[int]) -> Value:
    if (array := tf.constant_array(x)) is not None:
        return tf.constant(b, array.reshape(shape), x.type.element)
    return x if x.type.dims == tuple(shape) else tf.reshape(b, x, shape)


def _along(b: Builder, vector: Value, axis: int, rank: int) -> Value:
    """The vector in the shape that broadcasts along `axis`."""
    return _reshaped(b, vector, [vector.type.size] + [1] * (rank - 1 - axis))


def _spell_out(op: Operation, fixed: FixedValues) -> None:
    x, scale, offset, mean, variance = op.operands
    y, *statistics = op.results
    if tf.attribute(op, "is_training") or any(each.use_count for each in statistics):
        return
    if not _channels(op) or not all(each in fixed for each in op.operands[1:]):
        return
    axis, rank = _channel_axis(op), y.type.rank or 0
    if {each.type for each in op.operands[1:]} != {y.type.with_shape([_channels(op)])}:
        return
    b = Builder.before(op)
    epsilon = tf.constant(b, tf.attribute(op, "epsilon"), y.type.element)
    factor = _folded(b, "Mul", scale, _folded(b, "Rsqrt", _folded(b, "AddV2", variance, epsilon)))
    # In TensorFlow's order, which matters where the factor is infinite.
    centred = tf.build(b, "Sub", x, _along(b, mean, axis, rank))
    scaled = tf.build(b, "Mul", centred, _along(b, factor, axis, rank))
    y.replace_uses(tf.build(b, "AddV2", scaled, _along(b, offset, axis, rank)))
    op.erase()


class _Step(NamedTuple):
    """One scale or shift that follows a linear op."""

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
    amount, shape = user.operands[1 - number], value.type.shape or ()
    if user.result.type is not value.type or not amount.type.is_static or amount not in fixed:
        return None
    if user.name == "tf.BiasAdd":
        return _Step(user, amount) if _channel_axis(user) == axis else None
    sizes = enumerate(amount.type.dims, len(shape) - len(amount.type.dims))
    return _Step(user, amount) if all(size == 1 or at == axis for at, size in sizes) else None


@dataclass
class _Affine:
    """`(linear(x, w * scale) + shift) * remainder + offset`, with a vector for each name."""

    scale: Value
    shift: Value
    offset: Value
    remainder: Value | None = None

    def take(self, b: Builder, step: _Step) -> bool:
        """Goes on through the step, unless that would need a second remainder."""
        name, amount = step.op.name, _reshaped(b, step.amount, [step.amount.type.size])
        if name not in _SCALINGS:
            self.offset = _folded(b, "AddV2" if name in _ADDITIONS else name, self.offset, amount)
            return True
        if self.remainder is not None:
            return False
        scale, shift = (
            _folded(b, name, self.scale, amount),
            _folded(b, "AddV2", self.shift, self.offset),
        )
        self.offset = tf.constant(b, np.zeros(self.scale.type.size), amount.type.element)
        if _is_safe(scale):
            self.scale, self.shift = scale, _folded(b, name, shift, amount)
        else:
            ones = tf.constant(b, np.ones(self.scale.type.size), amount.type.element)
            self.shift, self.remainder = shift, _folded(b, name, ones, amount)
        return True


def _is_safe(scale: Value) -> bool:
    if (known := tf.constant_array(scale)) is None:
        return False
    return bool(((abs(known) > 1 / _SAFE_SCALE) & (abs(known) < _SAFE_SCALE)).all())


def _absorb(linear: Operation, fixed: FixedValues) -> None:
    """Makes `linear(x, w)` and its steps into the form of `_Affine`."""
    axis, type = _channel_axis(linear), linear.result.type
    steps: list[_Step] = []
    while step := _next_step(steps[-1].op.result if steps else linear.result, axis, fixed):
        steps.append(step)
    if not steps or steps[-1].op.parent is not linear.parent:
        return
    if len(steps) == 1 and steps[0].op.name not in _SCALINGS:
        return
    b, channels, rank = Builder.before(steps[0].op), _channels(linear) or 0, type.rank or 0
    zeros = tf.constant(b, np.zeros(channels), type.element)
    ones = tf.constant(b, np.ones(channels), type.element)
    form, last = _Affine(ones, zeros, zeros), linear
    for step in steps:
        if not form.take(Builder.before(step.op), step):
            break
        last = step.op
    b = Builder.before(last)
    x, weights = linear.operands
    if form.scale is not ones:
        scale = _reshaped(b, form.scale, _scale_shape(linear, channels))
        weights = tf.build(b, "Mul", weights, scale)
    product = b.create(linear.name, [x, weights], [type], linear.attributes)
    product.location = linear.location
    if form.remainder is None:
        epilogue = [("AddV2", _folded(b, "AddV2", form.shift, form.offset))]
    else:
        epilogue = [("AddV2", form.shift), ("Mul", form.remainder), ("AddV2", form.offset)]
    y = product.result
    for name, vector in epilogue:
        y = tf.build(b, name, y, _along(b, vector, axis, rank))
    last.replace([y])


def _scale_shape(linear: Operation, channels: int) -> list[int]:
    """The shape in which one factor for each output channel broadcasts over the weights."""
    if linear.name == "tf.DepthwiseConv2dNative":
        return list(linear.operands[1].type.dims[2:])
    return [channels, 1] if linear.attributes.get("transpose_b") else [channels]
