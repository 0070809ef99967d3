"""Pools for the general tier, whatever their shapes."""

from tfbridge.dialects import tf, tfbridge
from tfbridge.dialects.tf.windows import Layout
from tfbridge.ir import Builder, Operation, f32, function_pass
from tfbridge.microkernels.windows import Window
from tfbridge.passes.cpu.estimates import loads_microkernels

_IMAGES = Layout.of("NHWC", 4)


@function_pass("tfbridge-form-pools")
def form_pools(function: Operation) -> None:
    """Makes float32 pools, and means over whole images, `tfbridge.pool` ops.

    It leaves a function that uses no microkernel yet.
    """
    if not loads_microkernels(function):
        return
    for op in function.walk("tf.AvgPool", "tf.MaxPool", "tf.Mean"):
        image, result = op.operands[0], op.result
        if image.type.rank != 4 or {image.type.element, result.type.element} != {f32}:
            continue
        if op.name == "tf.Mean" and _is_over_images(op):
            attributes = {}
        elif op.name != "tf.Mean" and (window := _window(op)):
            attributes = window.attributes()
        else:
            continue
        attributes |= {"source": op.name, "is_maximum": op.name == "tf.MaxPool"}
        op.replace([Builder.before(op).value(tfbridge.POOL, [image], result.type, **attributes)])


def _is_over_images(mean: Operation) -> bool:
    axes = sorted(axis + 4 * (axis < 0) for axis in tf.constant_ints(mean.operands[1]) or ())
    return axes == [1, 2] and mean.result.type.rank == (4 if tf.attribute(mean, "keep_dims") else 2)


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
