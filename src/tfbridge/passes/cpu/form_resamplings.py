"""Upsampling for the general tier, whatever its shapes."""

import math

from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tf, tfbridge
from tfbridge.dialects.tf import traits
from tfbridge.ir import Builder, Operation, Value, erase_dead_ops, f32, function_pass
from tfbridge.passes.cpu.convolutions import window_of
from tfbridge.passes.cpu.estimates import LEAST_PRODUCTS, is_worth_microkernels
from tfbridge.passes.cpu.sizes import Size, SymbolicShapes, product

RESIZES = ("tf.ResizeBilinear", "tf.ResizeNearestNeighbor")


@function_pass("tfbridge-form-resamplings")
def form_resamplings(function: Operation, *, least_work: int = LEAST_PRODUCTS) -> None:
    """Makes `tfbridge.resample` ops of resizing, repeated pixels and transposed convolutions.

    A transposed convolution is one product, which gives what each pixel adds by each tap, and then
    the sums of those that overlap.
    `least-work` is as in `tfbridge-form-layers`.
    """
    ops = list(function.walk(*traits.TRANSPOSED_CONVOLUTION, *RESIZES, "tf.Tile"))
    if not ops or not is_worth_microkernels(function, least_work):
        return
    fixed, shapes = FixedValues(function), SymbolicShapes(function)
    repeats = [found for op in ops if op.name == "tf.Tile" and (found := _repeat(op, shapes))]
    for op in (op for op in ops if op.result.type.element is f32 and op.result not in fixed):
        if op.name in RESIZES and op.operands[0].type.element is f32:
            flags = {x: tf.attribute(op, x) for x in ("align_corners", "half_pixel_centers")}
            _replace(op, list(op.operands), is_linear=op.name == RESIZES[0], **flags)
        elif op.name in traits.TRANSPOSED_CONVOLUTION and op.operands[1] in fixed:
            _form_transposed(op)
    for expansion, reshape, factors in repeats:
        image = expansion.operands[0]
        if (inner := image.defined_by(tfbridge.RESAMPLE)) and "factors" in inner.attributes:
            image, pairs = inner.operands[0], zip(factors, inner.attributes["factors"], strict=True)
            factors = tuple(map(math.prod, pairs))
        _replace(reshape, [image], factors=factors)
    erase_dead_ops(function)


def _replace(op: Operation, operands: list[Value], **attributes: object) -> None:
    op.replace_with(tfbridge.RESAMPLE, operands, {"source": op.name, **attributes})


def _repeat(
    tile: Operation, shapes: SymbolicShapes
) -> tuple[Operation, Operation, tuple[int, ...]] | None:
    """`tf.repeat` along an inner axis: the ops before and after the tiling, and the factors."""
    expansion, users = tile.operands[0].defined_by("tf.ExpandDims"), tile.result.users
    counts = tf.constant_ints(tile.operands[1])
    if not expansion or not counts or [each.name for each in users] != ["tf.Reshape"]:
        return None
    axes, before = tf.constant_ints(expansion.operands[1]), shapes.shape(expansion.operands[0])
    if not axes or not before or tile.result.type.element is not f32 or min(counts) < 1:
        return None
    axis = axes[0] % (len(before) + 1) - 1
    factors = [math.prod(counts) if n == axis else 1 for n in range(len(before))]
    if not 0 < axis < len(before) - 1 or counts != [1, *factors]:
        return None
    after = tuple(product([size, Size(n)]) for size, n in zip(before, factors, strict=True))
    is_repeat = shapes.shape(users[0].result) == after
    return (expansion, users[0], tuple(factors[1:-1])) if is_repeat else None


def _form_transposed(op: Operation) -> None:
    sizes, filters, image = op.operands
    rank = len(tf.attribute(op, "data_format"))
    if {image.type.rank, filters.type.rank} != {rank} or not filters.type.is_static:
        return
    *taps, outputs, channels = filters.type.dims
    if not filters.type.size or (window := window_of(op, taps)) is None:
        return
    # Filters for fewer channels than the result has are those of groups.
    if (image.type.shape or ())[-1] != channels or (op.result.type.shape or (0,))[-1] != outputs:
        return
    b = Builder.before(op)
    matrix = tf.transpose(b, tf.reshape(b, filters, [-1, channels]), [1, 0])
    _replace(op, [tf.build(b, "BatchMatMulV2", image, matrix), sizes], **window.attributes())
