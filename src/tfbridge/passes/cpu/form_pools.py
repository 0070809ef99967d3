"""Pools for the general tier, whatever their shapes."""

import itertools

from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tf, tfbridge
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.evaluation import constant_axes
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
from tfbridge.passes.cpu.convolutions import pool_window, unpadded
from tfbridge.passes.cpu.estimates import loads_microkernels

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
    for op in function.walk(*traits.POOL, "tf.Mean"):
        image, result = op.operands[0], op.result
        if {image.type.element, result.type.element} != {f32} or result in fixed:
            continue
        if op.name == "tf.Mean":
            _form_mean(op)
        elif window := pool_window(op):
            inner, zeros = unpadded(image)
            # Every window must hold some pixel.
            if window.paddings and all(n < window.taps[at // 2] for at, n in enumerate(zeros)):
                image, window = inner, window._replace(zeros=zeros)
            kind = "maximum" if op.name in ("tf.MaxPool", "tf.MaxPool3D") else "mean"
            op.replace([_pool(op, [image], result.type, kind, **window.attributes())])
    erase_dead_ops(function)


def _pool(op: Operation, operands: list[Value], type: Type, kind: str, **over: Attribute) -> Value:
    return Builder.before(op).value(
        tfbridge.POOL, operands, type, source=op.name, pooling=kind, **over
    )


def _form_mean(op: Operation) -> None:
    """The first run of its axes is pooled, and it stays for any others."""
    image, shape = op.operands[0], op.operands[0].type.shape or ()
    if not (given := constant_axes(op.operands[1], len(shape))):
        return
    axes = set(given)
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
