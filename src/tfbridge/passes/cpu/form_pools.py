"""Pools for the general tier, whatever their shapes."""

import itertools

from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tf, tfbridge
from tfbridge.dialects.tf.windows import Layout
from tfbridge.ir import Attribute, Builder, Operation, Type, Value, f32, function_pass
from tfbridge.microkernels.windows import Window
from tfbridge.passes.cpu.estimates import loads_microkernels

_IMAGES = Layout.of("NHWC", 4)


@function_pass("tfbridge-form-pools")
def form_pools(function: Operation) -> None:
    """Makes float32 pools, and means over axes before the last, `tfbridge.pool` ops.

    Those are the means of global pooling and group norm. It leaves a function that uses no
    microkernel yet.
    """
    if not loads_microkernels(function):
        return
    fixed = FixedValues(function)
    for op in function.walk("tf.AvgPool", "tf.MaxPool", "tf.Mean"):
        image, result = op.operands[0], op.result
        if {image.type.element, result.type.element} != {f32} or result in fixed:
            continue
        if op.name == "tf.Mean":
            _form_mean(op)
        elif image.type.rank == 4 and (window := _window(op)):
            op.replace([_pool(op, result.type, **window.attributes())])


def _pool(op: Operation, type: Type, **over: Attribute) -> Value:
    kind = {"source": op.name, "is_maximum": op.name == "tf.MaxPool"}
    return Builder.before(op).value(tfbridge.POOL, op.operands[:1], type, **kind, **over)


def _form_mean(op: Operation) -> None:
    """The first run of its axes is pooled, and it stays for any others."""
    type, given = op.operands[0].type, tf.constant_ints(op.operands[1])
    if (
        not (shape := type.shape)
        or not given
        or not all(-len(shape) <= n < len(shape) for n in given)
    ):
        return
    axes = {axis % len(shape) for axis in given}
    start = min(axes)
    stop = next(axis for axis in itertools.count(start) if axis not in axes)
    if len(axes) != len(given) or set(shape[stop:]) <= {1} or set(shape[start:stop]) == {1}:
        return
    kept = type.with_shape([*shape[:start], *[1] * (stop - start), *shape[stop:]])
    if len(axes) > stop - start:
        op.set_operand(0, _pool(op, kept, axes=(start, stop)))
    elif op.result.type.rank == len(shape) - len(axes) * (not tf.attribute(op, "keep_dims")):
        op.replace([_pool(op, op.result.type, axes=(start, stop))])


def _window(op: Operation) -> Window | None:
    padding = tf.attribute(op, "padding")
    is_plain = padding in ("SAME", "VALID") and not op.attributes.get("explicit_paddings")
    if not is_plain or tf.attribute(op, "data_format") != "NHWC":
        return None
    try:
        taps, strides = (
            _IMAGES.steps(tf.attribute(op, name), name) for name in ("ksize", "strides")
        )
    except tf.Invalid:
        return None
    return Window(taps, strides, (1, 1), () if padding == "SAME" else (0, 0, 0, 0))
