"""Work on each channel: biases and batch normalization."""

import math

from tfbridge.dialects.tf.windows import Layout
from tfbridge.kernels.common.expectations import (
    Tensor,
    expect_least_rank,
    expect_shape,
)
from tfbridge.kernels.common.operands import (
    on_numbers,
)
from tfbridge.kernels.common.registry import common_kernel


class Channels:
    """The channel axis of a tensor."""

    def __init__(self, x: Tensor, data_format: str) -> None:
        expect_least_rank(x, 2, "an input")
        axis = Layout.of(data_format, x.ndim).feature
        self._others = tuple(each for each in range(x.ndim) if each != axis)
        self._size, self._after = x.shape[axis], x.ndim - 1 - axis
        self.population = math.prod(x.shape[each] for each in self._others)

    def spread(self, vector: Tensor, name: str = "a vector") -> Tensor:
        expect_shape(vector, (self._size,), name)
        return vector.reshape(self._size, *[1] * self._after)

    def sum(self, x: Tensor) -> Tensor:
        return x.sum(self._others)

    def mean(self, x: Tensor) -> Tensor:
        return x.mean(self._others)


@common_kernel("BiasAdd", "BiasAddV1", when=on_numbers)
def bias_add(x: Tensor, bias: Tensor, *, data_format: str = "NHWC") -> Tensor:
    is_last = data_format == "NHWC" and x.ndim > 1 and bias.shape == x.shape[-1:]
    return x + (bias if is_last else Channels(x, data_format).spread(bias, "a bias"))
