"""The common layers in NumPy, so that a shape which is seen only once costs no compilation.

Each takes only valid operands of float32 or float64, and leaves the rest to its JAX kernel.
"""

from collections.abc import Callable

import numpy as np

from tfbridge.ir import Array
from tfbridge.kernels.common.resampling import Axis
from tfbridge.kernels.numpy_registry import numpy_kernel

_FORMULAS: dict[str, Callable[..., Array]] = {
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Elu": lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
    "DivNoNan": lambda x, y: np.where(y == 0, 0, x / y),
    "MulNoNan": lambda x, y: np.where(y == 0, 0, x * y),
}


def _require(x: Array, is_regular: bool = True) -> None:
    if x.dtype.char not in "fd" or not is_regular:
        raise NotImplementedError


def _on_floats(formula: Callable[..., Array]) -> Callable[..., Array]:
    def apply(*operands: Array) -> Array:
        _require(operands[0])
        return formula(*operands)

    return apply


for _name, _formula in _FORMULAS.items():
    numpy_kernel(_name)(_on_floats(_formula))


def _centred(logits: Array) -> Array:
    _require(logits, logits.ndim > 0 and logits.shape[-1] > 0)
    return np.asarray(logits - logits.max(axis=-1, keepdims=True))


@numpy_kernel("Softmax")
def softmax(logits: Array) -> Array:
    powers = np.exp(_centred(logits))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


@numpy_kernel("LogSoftmax")
def log_softmax(logits: Array) -> Array:
    centred = _centred(logits)
    return np.asarray(centred - np.log(np.exp(centred).sum(axis=-1, keepdims=True)))


@numpy_kernel("BiasAdd")
def bias_add(x: Array, bias: Array) -> Array:
    _require(x, x.ndim > 1 and bias.shape == x.shape[-1:])
    return np.asarray(x + bias)


@numpy_kernel("BatchMatMulV2")
def batch_matmul(x: Array, y: Array, *, adj_x: bool, adj_y: bool) -> Array:
    _require(x, x.ndim > 1 and y.ndim > 1)
    return np.asarray((x.mT if adj_x else x) @ (y.mT if adj_y else y))


@numpy_kernel("MatMul")
def matmul(a: Array, b: Array, *, transpose_a: bool, transpose_b: bool) -> Array:
    _require(a, a.ndim == b.ndim == 2)
    return batch_matmul(a, b, adj_x=transpose_a, adj_y=transpose_b)


def _axes(images: Array, size: Array, align_corners: bool, half_pixel: bool) -> list[Axis]:
    is_regular = images.ndim == 4 and images.size and size.shape == (2,) and size.min() > 0
    if not is_regular or (align_corners and half_pixel):
        raise NotImplementedError
    return [
        Axis(number, images.shape[number], new, align_corners, half_pixel)
        for number, new in enumerate(size.tolist(), 1)
    ]


def _take(images: Array, pixels: Array, axis: Axis) -> Array:
    return images.take(pixels.astype(np.intp), axis.number, mode="clip")


@numpy_kernel("ResizeBilinear")
def resize_bilinear(
    images: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    for axis in _axes(images, size, align_corners, half_pixel_centers):
        if axis.old != axis.new:
            positions = axis.positions()
            floor = np.floor(positions)
            low, high = (
                _take(images, each, axis).astype(np.float32, copy=False)
                for each in (floor, np.ceil(positions))
            )
            high -= low
            # NumPy is slow to broadcast along an axis as short as that of the channels.
            weights = axis.along(positions - floor)
            high *= weights.repeat(images.shape[3], -1) if axis.number == 2 else weights
            images = np.add(low, high, out=low)
    return images


@numpy_kernel("ResizeNearestNeighbor")
def resize_nearest(
    images: Array, size: Array, *, align_corners: bool, half_pixel_centers: bool
) -> Array:
    for axis in _axes(images, size, align_corners, half_pixel_centers):
        images = _take(images, axis.nearest(), axis)
    return images
