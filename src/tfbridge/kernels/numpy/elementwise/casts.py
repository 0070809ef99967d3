"""Changing the element type, to and from complex numbers too."""

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf.calls import is_true
from tfbridge.ir import Array, Operation
from tfbridge.kernels.common.arrays import bitcast_shape
from tfbridge.kernels.common.operands import (
    DType,
    is_float_type,
    on_numbers,
    widened,
)
from tfbridge.kernels.numpy.elementwise.mapping import elementwise
from tfbridge.kernels.numpy_registry import Known, Runner, numpy_kernel


def _is_plain(op: Operation) -> bool:
    source, target = op.operands[0].type.dtype, op.result.type.dtype
    truncates = tf.attribute(op, "Truncate") and not {source.kind, target.kind} & set("biu")
    return source == target or (on_numbers(op) and not truncates)


@numpy_kernel("Cast", ignores=["Truncate"], when=_is_plain)
def cast(op: Operation, known: Known) -> Runner:
    source, target = op.operands[0].type.dtype, op.result.type.dtype
    if source.kind not in "biuO" and target.kind in "iu":
        return lambda x: _saturated(widened(x.real), target)
    if source != target and target.itemsize == 2 and is_float_type(target):
        return lambda x: x.real.astype(np.float32, copy=False).astype(target)
    if source.kind == "c" and target.kind != "c":
        return lambda x: x.real.astype(target)
    return lambda x: x.astype(target, copy=False)


def _saturated(x: Array, dtype: DType) -> Array:
    """TensorFlow leaves a float that is out of range undefined. As in XLA, NaN becomes 0."""
    bits = 8 * dtype.itemsize - (dtype.kind == "i")
    least, bound = -(1 << bits) * (dtype.kind == "i"), 1 << bits
    if not x.size or (least <= x.item(x.argmin()) and x.item(x.argmax()) < bound):
        return x.astype(dtype)
    result = np.where((x >= least) & (x < bound), x, 0).astype(dtype)
    result[x < least], result[x >= bound] = least, bound - 1
    return result


def complex_of(real: Array, imag: Array) -> Array:
    parts = np.stack(np.broadcast_arrays(real, imag), axis=-1)  # real + 1j * inf would be NaN.
    return np.ascontiguousarray(parts).view(np.result_type(real, np.complex64))[..., 0]


elementwise("Complex", complex_of)
elementwise("Angle", np.angle)
elementwise("ComplexAbs", np.abs)
elementwise("Conj", np.conj)
elementwise("Imag", np.imag)
elementwise("Real", np.real)
numpy_kernel("ToBool")(is_true)


@numpy_kernel("Bitcast", when=on_numbers)
def bitcast(x: Array, *, type: DType) -> Array:
    shape = bitcast_shape(x, type)
    return np.ascontiguousarray(x).ravel().view(type).reshape(shape)
