"""Divisions, roundings and sums that come out as TensorFlow's do, in NumPy and in JAX."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import Tensor
from tfbridge.kernels.common.registry import namespace

_FEW_ELEMENTS = 2048
_LONGEST_PLAIN_SUM = 4096


def quotient(a: Tensor, b: Tensor) -> Tensor:
    """A true division of floats.

    XLA would multiply by a constant's reciprocal, or merge two divisions, and so move ties. It
    cannot where the divisor depends on the dividend, and a barrier hides a constant dividend.
    """
    xp = namespace(b) if namespace(a) is np else namespace(a)
    a = xp.asarray(a, xp.result_type(a, b))
    if xp is np:
        return a / xp.asarray(b, a.dtype)
    from jax import lax

    a = lax.optimization_barrier(a)
    return a / xp.where(xp.isnan(a), a, b)


def unfused(x: Tensor) -> Tensor:
    """A result as its type holds it. XLA would merge it, unrounded, with a sum that follows."""
    xp = namespace(x)
    return x if xp is np else xp.where(xp.isnan(x), np.nan, x)


def rounded(x: Tensor) -> Tensor:
    """Halves go away from zero."""
    xp = namespace(x)
    whole = xp.trunc(x)
    return xp.where(xp.abs(x - whole) >= 0.5, whole + xp.sign(x), whole)


def truncated_quotient(a: Array, b: Any) -> Any:
    """Of NumPy's integers, rounded towards zero as C divides."""
    return (a - np.fmod(a, b)) // b


def shift_count(y: Tensor) -> Tensor:
    """A shift by less than nothing, or by a whole word, is taken for the nearest that is not."""
    return y.clip(0, 8 * y.dtype.itemsize - 1)


def summed(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """NumPy's own sum is slow along short axes, and along all but the last it lets errors grow."""
    if not isinstance(x, np.ndarray) or x.size < _FEW_ELEMENTS or x.dtype.char not in "fd":
        return x.sum(axes, x.dtype)
    for axis in outermost_first(axes, x.ndim):
        if x.shape[axis] == 1:
            x = x.squeeze(axis)
        elif x.shape[axis] <= _LONGEST_PLAIN_SUM:
            x = np.einsum(x, labels := list(range(x.ndim)), labels[:axis] + labels[axis + 1 :])
        else:
            is_pairwise = x.flags.c_contiguous and axis == x.ndim - 1
            x = x.sum(axis, x.dtype if is_pairwise else np.float64).astype(x.dtype)
    return x


def outermost_first(axes: tuple[int, ...], rank: int) -> list[int]:
    """Each axis as it stands once those before it are gone. This order has the longest loops."""
    return [axis - gone for gone, axis in enumerate(sorted(normalize_axis_tuple(axes, rank)))]
