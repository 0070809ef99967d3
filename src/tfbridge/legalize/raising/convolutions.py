"""Convolutions. TensorFlow's kernels take channels last, in two or three dimensions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from tfbridge.dialects import tf
from tfbridge.ir import FloatType, Operation, Value, i32
from tfbridge.legalize.raising.builder import Raised, Raiser, rule
from tfbridge.legalize.raising.reading import (
    convolution_orders,
    integers,
    padding_of,
    same_padding,
    sizes,
)
from tfbridge.passes.optimize.layout.formats import inverse


@dataclass(frozen=True)
class _Convolution:
    """The attributes of an HLO convolution."""

    input_order: list[int]
    """Batch, spatial axes, feature; and likewise for the output."""
    kernel_order: list[int]
    """Spatial axes, input feature, output feature."""
    output_order: list[int]
    strides: list[int]
    padding: list[tuple[int, int]]
    spacing: list[int]
    """The dilation of the input."""
    dilations: list[int]
    groups: int


def _read(op: Operation) -> _Convolution:
    inputs, kernels, outputs = convolution_orders(op)
    ones = [1] * (len(inputs) - 2)
    return _Convolution(
        inputs,
        kernels,
        outputs,
        integers(op, "window_strides", ones),
        padding_of(op, len(ones)),
        integers(op, "lhs_dilation", ones),
        integers(op, "rhs_dilation", ones),
        op.attributes.get("feature_group_count", 1),
    )


@rule("convolution")
def convolution(b: Raiser, op: Operation, x: Value, kernel: Value) -> Raised:
    c, element = _read(op), op.result.type.element
    is_open = -1 in [sizes(x)[axis] for axis in c.input_order[1:]] or not kernel.type.is_static
    if is_open or op.attributes.get("batch_group_count", 1) != 1 or not 1 <= len(c.strides) <= 3:
        return None
    x, kernel = (b.cast(each, b.product_type(element)) for each in (x, kernel))
    reversal = integers(op, "window_reversal")
    if flipped := [c.kernel_order[n] for n, flip in enumerate(reversal) if flip]:
        kernel = b.op("ReverseV2", kernel, b.const(flipped))
    shape = sizes(op.result)
    if len(c.strides) == 1:
        y = b.reshape(_one_dimensional(b, c, x, kernel), shape)
    else:
        y = _transposed(b, c, x, kernel, shape) or _direct(b, c, x, kernel)
    return b.cast(y, element)


def _direct(b: Raiser, c: _Convolution, x: Value, kernel: Value) -> Value:
    x, kernel = b.transpose(x, c.input_order), b.transpose(kernel, c.kernel_order)
    if b.plain and len(c.strides) == 3 and c.groups > 1:  # The CPU kernel has no groups there.
        single = replace(c, groups=1)
        pairs = zip(_groups(b, x, c.groups), _groups(b, kernel, c.groups), strict=True)
        y = b.concatenate([_channels_last(b, single, *pair) for pair in pairs], 4)
    else:
        y = _channels_last(b, c, x, kernel)
    return b.transpose(y, inverse(c.output_order))


def _groups(b: Raiser, x: Value, count: int) -> Sequence[Value]:
    return tf.build_op(b, "Split", b.const(len(sizes(x)) - 1, i32), x, num_split=count).results


def _one_dimensional(b: Raiser, c: _Convolution, x: Value, kernel: Value) -> Value:
    x = b.transpose(b.reshape(x, [*sizes(x), 1]), [*c.input_order[:2], 3, c.input_order[2]])
    kernel = b.reshape(kernel, [*sizes(kernel), 1])
    kernel = b.transpose(kernel, [c.kernel_order[0], 3, *c.kernel_order[1:]])
    flat = replace(
        c,
        strides=[*c.strides, 1],
        padding=[*c.padding, (0, 0)],
        spacing=[*c.spacing, 1],
        dilations=[*c.dilations, 1],
    )
    order = [*c.output_order[:2], 3, c.output_order[2]]
    return b.transpose(_channels_last(b, flat, x, kernel), inverse(order))


def _channels_last(b: Raiser, c: _Convolution, x: Value, kernel: Value) -> Value:
    element, dilations, is_planar = x.type.element, c.dilations, len(c.strides) == 2
    if max(c.spacing) > 1:
        x = b.dilate(x, b.const(0, element), [1, *c.spacing, 1])
    if b.plain and not is_planar and max(dilations) > 1:
        kernel, dilations = b.dilate(kernel, b.const(0, element), dilations), [1, 1, 1]
    *window, depth, filters = sizes(kernel)
    spans = [(size - 1) * step + 1 for size, step in zip(window, dilations, strict=True)]
    padding, mode, explicit = [(0, 0), *c.padding, (0, 0)], "VALID", {}
    if any(map(any, padding)):
        if c.padding == list(map(same_padding, sizes(x)[1:-1], spans, c.strides)):
            mode = "SAME"
        elif is_planar:
            x, mode = b.crop(x, padding), "EXPLICIT"
            explicit = {"explicit_paddings": tuple(max(n, 0) for pair in padding for n in pair)}
        else:
            x = b.pad(x, b.const(0, element), padding)
    name = "Conv2D" if is_planar else "Conv3D"
    suits_cpu = len(set(c.strides)) == 1 and max(dilations) == 1 and isinstance(element, FloatType)
    if is_planar and depth == 1 and c.groups > 1 and (suits_cpu or not b.plain):
        name = "DepthwiseConv2dNative"
        kernel = b.reshape(kernel, [*window, c.groups, filters // c.groups])
    steps = {"strides": (1, *c.strides, 1), "dilations": (1, *dilations, 1)}
    return b.op(name, x, kernel, padding=mode, **steps, **explicit)


def _transposed(
    b: Raiser, c: _Convolution, x: Value, kernel: Value, shape: list[int]
) -> Value | None:
    """A convolution of a dilated input, if it is the gradient of one that TensorFlow has."""
    if len(c.strides) != 2 or max(c.spacing) == 1 or max(c.strides + c.dilations) > 1:
        return None
    if -1 in shape or (mode := _forward_padding(c, x, kernel, shape)) is None:
        return None
    if c.groups == 1:
        return _input_gradient(b, c, x, kernel, [shape[axis] for axis in c.output_order], mode)
    if b.plain or not sizes(x)[c.input_order[-1]] == shape[c.output_order[-1]] == c.groups:
        return None
    single, parts = [*(shape[axis] for axis in c.output_order[:-1]), 1], []
    for channel in range(c.groups):
        image = _channel(b, x, c.input_order[-1], channel)
        weights = _channel(b, kernel, c.kernel_order[-1], channel)
        parts.append(_input_gradient(b, c, image, weights, single, mode))
    return b.concatenate(parts, c.output_order[-1])


def _forward_padding(c: _Convolution, x: Value, kernel: Value, shape: list[int]) -> str | None:
    outputs = [shape[axis] for axis in c.output_order[1:-1]]
    window = [sizes(kernel)[axis] for axis in c.kernel_order[:2]]
    inputs = [sizes(x)[axis] for axis in c.input_order[1:-1]]
    for mode in ("VALID", "SAME"):
        rows = zip(outputs, window, c.spacing, inputs, c.padding, strict=True)
        for size, span, stride, wanted, (low, _) in rows:
            before, after = same_padding(size, span, stride) if mode == "SAME" else (0, 0)
            if low != span - 1 - before or (size + before + after - span) // stride + 1 != wanted:
                break
        else:
            return mode
    return None


def _channel(b: Raiser, x: Value, axis: int, channel: int) -> Value:
    starts, ends = [0] * 4, sizes(x)
    starts[axis], ends[axis] = channel, channel + 1
    return b.slice(x, starts, ends, [1] * 4)


def _input_gradient(
    b: Raiser, c: _Convolution, x: Value, kernel: Value, shape: list[int], mode: str
) -> Value:
    x, spatial = b.transpose(x, c.input_order), b.const([0, 1])
    kernel = b.transpose(kernel, [*c.kernel_order[:2], *c.kernel_order[:1:-1]])
    operands = b.op("ReverseV2", kernel, spatial), x
    strides = (1, *c.spacing, 1)
    y = b.op("Conv2DBackpropInput", b.const(shape, i32), *operands, strides=strides, padding=mode)
    return b.transpose(b.shaped(y, shape), inverse(c.output_order))
