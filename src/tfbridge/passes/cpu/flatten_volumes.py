"""Convolutions over volumes as convolutions over images."""

from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tf
from tfbridge.dialects.tf.windows import Layout, Slide
from tfbridge.ir import Builder, Operation, Value, f32, function_pass
from tfbridge.passes.cpu.estimates import USUAL_SIZE

_VOLUMES = Layout.of("NDHWC", 5)


@function_pass("tfbridge-flatten-volumes")
def flatten_volumes(function: Operation) -> None:
    """Writes a float32 Conv3D with weights as a Conv2D, which can become a layer.

    The planes that the filter spans are put side by side as channels, and the depth joins the
    batch. An open depth needs SAME padding and a stride of 1.
    """
    fixed = FixedValues(function)
    for op in function.walk("tf.Conv3D"):
        if op.operands[1] in fixed and (move := _slide_in_depth(op)):
            op.replace([_flattened(Builder.before(op), op, move)])


def _slide_in_depth(op: Operation) -> Slide | None:
    volume, filters = op.operand_types
    if any(each.rank != 5 or each.element is not f32 for each in (volume, filters)):
        return None
    (_, depth, _, _, channels), padding = volume.shape or (), tf.attribute(op, "padding")
    if not filters.is_static or not filters.size or channels != filters.dims[3]:
        return None
    if tf.attribute(op, "data_format") != "NDHWC" or padding not in ("SAME", "VALID"):
        return None
    try:
        steps = [_VOLUMES.steps(tf.attribute(op, name), name) for name in ("strides", "dilations")]
        given = None if padding == "SAME" else (0, 0)
        move = Slide(depth or USUAL_SIZE, filters.dims[0], steps[0][0], steps[1][0], given)
        is_known = depth or (padding == "SAME" and move.stride == 1)
        return move if is_known and move.output else None
    except tf.Invalid:
        return None


def _flattened(b: Builder, op: Operation, move: Slide) -> Value:
    volume, filters = op.operands
    taps, height, width, channels, outputs = filters.type.dims
    if any(move.padding):
        edges = [(0, 0), move.padding, (0, 0), (0, 0), (0, 0)]
        volume = tf.build(b, "Pad", volume, tf.constant(b, edges))
    planes = [_planes(b, volume, move, tap) for tap in range(taps)]
    deep = tf.build(b, "ConcatV2", planes, tf.constant(b, 4)) if taps > 1 else planes[0]
    batch, depth, *sizes = _sizes(b, deep, range(4))
    flat = [tf.build(b, "Mul", batch, depth), *sizes, tf.constant(b, taps * channels)]
    images = tf.build(b, "Reshape", deep, tf.build(b, "Pack", flat))
    images.type = images.type.with_shape([None, *(deep.type.shape or ())[2:]])
    side_by_side = tf.transpose(b, filters, [1, 2, 0, 3, 4])
    weights = tf.reshape(b, side_by_side, [height, width, taps * channels, outputs])
    steps = {name: (1, *tf.attribute(op, name)[2:]) for name in ("strides", "dilations")}
    y = tf.build(b, "Conv2D", images, weights, padding=tf.attribute(op, "padding"), **steps)
    shape = tf.build(b, "Pack", [batch, depth, *_sizes(b, y, range(1, 3)), tf.constant(b, outputs)])
    return b.value("tf.Reshape", [y, shape], op.result.type)


def _planes(b: Builder, padded: Value, move: Slide, tap: int) -> Value:
    """Those that one tap sees. The end is counted from the back, as the depth may be open."""
    start, left_out = tap * move.dilation, (move.taps - 1 - tap) * move.dilation
    bounds = (tf.constant(b, each) for each in ([0, start], [0, -left_out], [1, move.stride]))
    return tf.build(b, "StridedSlice", padded, *bounds, end_mask=0b01 if left_out else 0b11)


def _sizes(b: Builder, x: Value, axes: range) -> list[Value]:
    shape, first = tf.build(b, "Shape", x), tf.constant(b, 0)
    return [tf.build(b, "GatherV2", shape, tf.constant(b, axis), first) for axis in axes]
