"""What the rewrites of convolutions and pools share."""

from collections.abc import Sequence
from functools import reduce

from tfbridge.dialects import tf
from tfbridge.dialects.tf.windows import Layout, Slide, output_size
from tfbridge.ir import Builder, Operation, Type, Value, f32, f64
from tfbridge.microkernels.windows import Window

CHANNELS_LAST = {4: "NHWC", 5: "NDHWC"}
"""By rank."""


def plain_window(op: Operation, groups: int = 1, types: Sequence[Type] = ()) -> Window | None:
    """For a valid convolution in float32 or float64, whose channels are last and known.

    `types` are those of the image, filters and result, where the op does not have them so.
    """
    types = types or (*op.operand_types, op.result.type)
    rank = len(data_format := tf.attribute(op, "data_format"))
    if data_format != CHANNELS_LAST.get(rank) or not types[1].is_static:
        return None
    if not all(
        t.rank == rank and 0 not in (t.shape or ()) and t.element in (f32, f64) for t in types
    ):
        return None
    (batch, *sizes, channels), (*taps, depth, outputs) = types[0].shape or (), types[1].dims
    layout, explicit = Layout.of(data_format, rank), op.attributes.get("explicit_paddings", ())
    try:
        strides = layout.steps(tf.attribute(op, "strides"), "strides")
        dilations = layout.steps(tf.attribute(op, "dilations") or (1,) * rank, "dilations")
        edges = layout.paddings(tf.attribute(op, "padding"), explicit)
        sizes = list(map(output_size, sizes, taps, strides, dilations, edges))
    except tf.Invalid:
        return None
    outputs *= depth if op.name == "tf.DepthwiseConv2dNative" else 1
    if channels != groups * depth or types[2].shape != (batch, *sizes, outputs):
        return None
    return Window(tuple(taps), strides, dilations, tuple(int(n) for e in edges for n in e or ()))


def unpadded(image: Value) -> tuple[Value, tuple[int, ...]]:
    """The image before any zeros were put round it, and the `Window.zeros`."""
    if (pad := image.defined_by("tf.Pad")) is None:
        return image, ()
    inner, edges = pad.operands[0], tf.constant_array(pad.operands[1])
    if (
        not (shape := inner.type.shape)
        or 0 in shape
        or edges is None
        or edges.shape != (len(shape), 2)
    ):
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
    constants = (tf.constant(b, each) for each in bounds)
    return tf.build(b, "StridedSlice", image, *constants, begin_mask=0b1001, end_mask=0b1001)
