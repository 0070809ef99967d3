"""Pools for the general tier, whatever their shapes."""

import itertools

from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tf, tfbridge
from tfbridge.dialects.tf.windows import Layout
from tfbridge.ir import (
    Attribute,
    Builder,
    Operation,
    Type,
    Value,
    erase_dead_ops,
    f32,
    function_pass,
)
from tfbridge.microkernels.windows import Window
from tfbridge.passes.cpu.convolutions import CHANNELS_LAST, unpadded
from tfbridge.passes.cpu.estimates import loads_microkernels

POOLS = {
    "tf.AvgPool": "mean",
    "tf.AvgPool3D": "mean",
    "tf.MaxPool": "maximum",
    "tf.MaxPool3D": "maximum",
}
_DEVIATIONS = {"tf.Sub": "mean", "tf.SquaredDifference": "square_mean"}


@function_pass("tfbridge-form-pools")
def form_pools(function: Operation) -> None:
    """Makes float32 pools, and means over axes before the last, `tfbridge.pool` ops.

    Those are the means of global pooling and group norm, whose deviations are then never stored.
    A pool takes in zero padding before it. It leaves a function that uses no microkernel yet.
    """
    if not loads_microkernels(function):
        return
    fixed = FixedValues(function)
    for op in function.walk(*POOLS, "tf.Mean"):
        image, result = op.operands[0], op.result
        if {image.type.element, result.type.element} != {f32} or result in fixed:
            continue
        if op.name == "tf.Mean":
            _form_mean(op)
        elif window := _window(op):
            inner, zeros = unpadded(image)
            # Every window must hold some pixel.
            if window.paddings and all(n < window.taps[at // 2] for at, n in enumerate(zeros)):
                image, window = inner, window._replace(zeros=zeros)
            op.replace([_pool(op, [image], result.type, POOLS[op.name], **window.attributes())])
    erase_dead_ops(function)


def _pool(op: Operation, operands: list[Value], type: Type, kind: str, **over: Attribute) -> Value:
    return Builder.before(op).value(
        tfbridge.POOL, operands, type, source=op.name, pooling=kind, **over
    )


def _form_mean(op: Operation) -> None:
    """The first run of its axes is pooled, and it stays for any others."""
    image, given = op.operands[0], tf.constant_ints(op.operands[1])
    shape = image.type.shape
    if not shape or not given or not all(-len(shape) <= n < len(shape) for n in given):
        return
    axes = {axis % len(shape) for axis in given}
    start = min(axes)
    stop = next(axis for axis in itertools.count(start) if axis not in axes)
    if len(axes) != len(given) or set(shape[stop:]) <= {1} or set(shape[start:stop]) == {1}:
        return
    operands, kind = [image], "mean"
    if deviation := image.defined_by(*_DEVIATIONS):
        whole, centre = deviation.operand_types
        is_even = centre.rank == len(shape) and set((centre.shape or ())[start:stop]) == {1}
        if whole is image.type and is_even:
            operands, kind = list(deviation.operands), _DEVIATIONS[deviation.name]
    kept = image.type.with_shape([*shape[:start], *[1] * (stop - start), *shape[stop:]])
    if len(axes) > stop - start:
        op.set_operand(0, _pool(op, operands, kept, kind, axes=(start, stop)))
    elif op.result.type.rank == len(shape) - len(axes) * (not tf.attribute(op, "keep_dims")):
        op.replace([_pool(op, operands, op.result.type, kind, axes=(start, stop))])


def _window(op: Operation) -> Window | None:
    padding, rank = tf.attribute(op, "padding"), op.operands[0].type.rank or 0
    is_plain = padding in ("SAME", "VALID") and not op.attributes.get("explicit_paddings")
    if not is_plain or tf.attribute(op, "data_format") != CHANNELS_LAST.get(rank):
        return None
    layout = Layout.of(CHANNELS_LAST[rank], rank)
    try:
        taps, strides = (layout.steps(tf.attribute(op, x), x) for x in ("ksize", "strides"))
    except tf.Invalid:
        return None
    return Window(taps, strides, (1,) * len(taps), () if padding == "SAME" else (0, 0) * len(taps))
