"""The shapes of tensors of any type."""

import numpy as np

from tfbridge.ir import Array
from tfbridge.kernels.numpy_registry import numpy_kernel


@numpy_kernel("Shape")
def shape(x: Array) -> Array:
    return np.array(x.shape)


@numpy_kernel("ShapeN")
def shapes(inputs: list[Array]) -> list[Array]:
    return list(map(shape, inputs))


@numpy_kernel("Size")
def size(x: Array) -> int:
    return x.size


@numpy_kernel("Rank")
def rank(x: Array) -> int:
    return x.ndim
