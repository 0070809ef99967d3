"""Stateless random ops: those that both libraries share, and the shuffle."""

import numpy as np

from tfbridge.ir import Array
from tfbridge.kernels.common.stateless import register_stateless_ops
from tfbridge.kernels.numpy.random.philox import NumpyPhilox
from tfbridge.kernels.numpy_registry import numpy_kernel


def _search_rows(rows: Array, values: Array) -> Array:
    pairs = zip(rows, values, strict=True)
    return np.reshape([np.searchsorted(row, each, "right") for row, each in pairs], values.shape)


register_stateless_ops(numpy_kernel, NumpyPhilox, _search_rows)


@numpy_kernel("StatelessShuffle")
def shuffle(x: Array, key: Array, counter: Array, alg: Array) -> Array:
    """Fisher and Yates's shuffle of the first axis."""
    generator = NumpyPhilox.from_state(key, counter, alg)
    if x.size <= 1:
        return x
    places = np.arange(len(x), dtype=np.uint32)
    partners = places + generator.bits(places.shape, places.dtype) % (places[::-1] + 1)
    order = places.tolist()
    for here, there in enumerate(partners.tolist()):
        order[here], order[there] = order[there], order[here]
    return x[order]
