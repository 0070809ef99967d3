"""TensorFlow's peephole optimizations beyond canonical form."""

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf.arguments import all_attributes
from tfbridge.dialects.tf.calls import copy_placement
from tfbridge.dialects.tf.replacing import in_place_of
from tfbridge.dialects.tf.windows import is_nhwc
from tfbridge.ir import (
    Array,
    Operation,
    Rewrite,
    Rewriter,
    Value,
    apply_patterns,
    f32,
    function_pass,
    i64,
    pattern_set,
)

_patterns = pattern_set()


@function_pass("tf-optimize")
def optimize(function: Operation) -> None:
    """Moves constant scales into convolution filters, and lowers the rank of broadcasts."""
    apply_patterns(function, _patterns)


def _sole_producer(value: Value, *names: str) -> Operation | None:
    return value.defined_by(*names) if value.use_count == 1 else None


def _channel_scales(value: Value, convolution: Operation) -> Array | None:
    """A constant that scales the channels of `convolution`, whose filter is constant too."""
    scales, weights = tf.constant_array(value), tf.constant_array(convolution.operands[1])
    if scales is None or weights is None or value.type.element is not f32 or scales.ndim > 4:
        return None
    per_channel = is_nhwc(convolution) and scales.shape[-1:] == weights.shape[-1:]
    fits = scales.size == 1 or (per_channel and scales.size == weights.shape[-1])
    return scales.reshape(-1) if fits else None


@_patterns("tf.Mul")
def _scale_filter(op: Operation, b: Rewriter) -> Rewrite:
    """conv(x, w) * s is conv(x, w * s)."""
    convolution = _sole_producer(op.operands[0], "tf.Conv2D")
    if convolution is None or (scales := _channel_scales(op.operands[1], convolution)) is None:
        return None
    x, weights = convolution.operands
    scaled = tf.constant(b, np.multiply(np.asarray(tf.constant_array(weights)), scales))
    settings = all_attributes(convolution)
    fused = b.create("tf.Conv2D", [x, scaled], op.result_types, settings)
    copy_placement(convolution, fused)
    return fused.results


@_patterns("tf.Mul")
def _scale_before_bias(op: Operation, b: Rewriter) -> Rewrite:
    """(conv + bias) * s is conv * s + bias * s, which lets the scale reach the filter."""
    added, scale = _sole_producer(op.operands[0], "tf.BiasAdd", "tf.AddV2"), op.operands[1]
    if added is None or not is_nhwc(added):
        return None
    convolution = _sole_producer(added.operands[0], "tf.Conv2D")
    bias, scales = tf.constant_array(added.operands[1]), tf.constant_array(scale)
    if convolution is None or bias is None or scales is None:
        return None
    if _channel_scales(scale, convolution) is None:
        return b.decline("the filter could not take the scale")
    scaled = b.value("tf.Mul", [convolution.result, scale], convolution.result.type)
    return in_place_of(op, b, "tf.AddV2", [scaled, tf.constant(b, np.asarray(bias * scales))])


@_patterns("tf.Reshape")
def _reshape_before_broadcast(op: Operation, b: Rewriter) -> Rewrite:
    """A reshape that only adds and drops axes of size one can work on the smaller tensor."""
    broadcast = _sole_producer(op.operands[0], "tf.BroadcastTo")
    if broadcast is None:
        return None
    x, wide, final = broadcast.operands[0], broadcast.result.type, op.result.type
    if not (x.type.is_static and wide.is_static and final.is_static):
        return b.decline("a shape is not static")
    if [size for size in wide.dims if size != 1] != [size for size in final.dims if size != 1]:
        return b.decline("it splits or merges axes")
    padded = (1,) * (len(wide.dims) - len(x.type.dims)) + x.type.dims
    sources = iter([own for own, size in zip(padded, wide.dims, strict=True) if size != 1])
    narrow = [1 if size == 1 else next(sources) for size in final.dims]
    reshaped = tf.reshape(b, x, narrow, i64)
    return in_place_of(op, b, "tf.BroadcastTo", [reshaped, tf.constant(b, final.dims, i64)])
