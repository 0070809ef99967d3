"""What the rewrites of convolutions and pools share."""

import itertools
from collections.abc import Iterator, Sequence
from functools import reduce

from tfbridge.dialects import tf
from tfbridge.dialects.tf.building import strided_slice
from tfbridge.dialects.tf.evaluation import constant_paddings
from tfbridge.dialects.tf.windows import Layout, Slide
from tfbridge.ir import Builder, Operation, Type, Value, f32, f64
from tfbridge.microkernels.windows import Window

CHANNELS_LAST = {4: "NHWC", 5: "NDHWC"}
"""By rank."""


def window_of(op: Operation, taps: Sequence[int] | None = None) -> Window | None:
    """Of a convolution with these taps, or else of a pool. Its channels must be last."""
    rank = len(data_format := tf.attribute(op, "data_format"))
    if data_format != CHANNELS_LAST.get(rank):
        return None
    layout, explicit = Layout.of(data_format, rank), op.attributes.get("explicit_paddings", ())
    try:
        taps = layout.steps(tf.attribute(op, "ksize"), "ksize") if taps is None else tuple(taps)
        strides = layout.steps(tf.attribute(op, "strides"), "strides")
        dilations = layout.steps(op.attributes.get("dilations") or (1,) * rank, "dilations")
        edges = layout.paddings(tf.attribute(op, "padding"), explicit)
    except tf.Invalid:
        return None
    return Window(taps, strides, dilations, tuple(int(n) for each in edges for n in each or ()))


def pool_window(op: Operation) -> Window | None:
    """For SAME or VALID padding."""
    window = None if tf.attribute(op, "padding") == "EXPLICIT" else window_of(op)
    return window if window and op.operands[0].type.rank == len(window.taps) + 2 else None


def plain_window(op: Operation, groups: int = 1, types: Sequence[Type] = ()) -> Window | None:
    """For a valid convolution in float32 or float64, whose channels are last and known.

    `types` are those of the image, filters and result, where the op does not have them so.
    """
    types, rank = types or (*op.operand_types, op.result.type), len(tf.attribute(op, "data_format"))
    if any(t.rank != rank or 0 in (t.shape or ()) or t.element not in (f32, f64) for t in types):
        return None
    if not types[1].is_static or (window := window_of(op, types[1].dims[:-2])) is None:
        return None
    (batch, *sizes, channels), (depth, outputs) = types[0].shape or (), types[1].dims[-2:]
    try:
        moves = window.slides([size or 0 for size in sizes])
        sizes = [size and move.output for size, move in zip(sizes, moves, strict=True)]
    except tf.Invalid:
        return None
    outputs *= depth if op.name == "tf.DepthwiseConv2dNative" else 1
    fits = channels == groups * depth and types[2].shape == (batch, *sizes, outputs)
    return window if fits else None


def unpadded(image: Value) -> tuple[Value, tuple[int, ...]]:
    """The image before any zeros were put round it, and the `Window.zeros`."""
    if (pad := image.defined_by("tf.Pad")) is None:
        return image, ()
    inner, edges = pad.operands[0], constant_paddings(pad)
    if not (shape := inner.type.shape) or 0 in shape or edges is None:
        return image, ()
    pairs = zip(shape, edges.tolist(), strict=True)
    is_as_declared = tuple(size and size + sum(each) for size, each in pairs) == image.type.shape
    if not is_as_declared or edges.min() < 0 or edges[[0, -1]].any():
        return image, ()
    return inner, tuple(edges[1:-1].ravel().tolist())


def depthwise_window(op: Operation) -> Window | None:
    """A convolution with a group for each of several channels is depthwise too."""
    if op.name == "tf.DepthwiseConv2dNative":
        return plain_window(op)
    channels, outputs = ((each.shape or (None,))[-1] or 1 for each in op.operand_types)
    return plain_window(op, groups=channels) if channels > 1 and outputs % channels == 0 else None


def slides_over(window: Window | None, image: Type) -> list[Slide] | None:
    """If the image's height and width are known."""
    sizes = [size for size in (image.shape or ())[1:3] if size is not None]
    return window.slides(sizes) if window and len(sizes) == 2 else None


def plain_slides(op: Operation) -> list[Slide] | None:
    """For static shapes."""
    return slides_over(plain_window(op), op.operands[0].type) if op.result.type.is_static else None


def depthwise_slides(op: Operation) -> list[Slide] | None:
    """For static shapes."""
    window = depthwise_window(op) if op.result.type.is_static else None
    return slides_over(window, op.operands[0].type)


def padded(b: Builder, image: Value, moves: Sequence[Slide], fill: Value | None = None) -> Value:
    edges = [(0, 0), *(each.padding for each in moves), (0, 0)]
    if not any(map(any, edges)):
        return image
    fill = fill or tf.constant(b, 0, image.type.element)
    return tf.build(b, "PadV2", image, tf.constant(b, edges), fill)


def total(b: Builder, terms: Sequence[Value]) -> Value:
    return reduce(lambda so_far, term: tf.build(b, "AddV2", so_far, term), terms)


def shifted(b: Builder, image: Value, moves: Sequence[Slide], tap: Sequence[int]) -> Value:
    """What one tap of the filter sees of the padded image, at each place of the output."""
    starts = [offset * move.dilation for offset, move in zip(tap, moves, strict=True)]
    stops = [at + (m.output - 1) * m.stride + 1 for at, m in zip(starts, moves, strict=True)]
    bounds = [0, *starts, 0], [0, *stops, 0], [1, *(m.stride for m in moves), 1]
    return strided_slice(b, image, *bounds, begin_mask=0b1001, end_mask=0b1001)


def each_tap(b: Builder, image: Value, moves: Sequence[Slide]) -> Iterator[Value]:
    """`shifted`, for the taps in row-major order."""
    taps = itertools.product(*(range(move.taps) for move in moves))
    return (shifted(b, image, moves, tap) for tap in taps)
