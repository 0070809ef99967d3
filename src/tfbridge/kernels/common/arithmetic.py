"""Divisions, roundings and sums that come out as TensorFlow's do, in NumPy and in JAX."""

import math

import numpy as np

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


def summed(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """NumPy's own sum is slow along short axes, and along all but the last it lets errors grow."""
    if not isinstance(x, np.ndarray) or x.size < _FEW_ELEMENTS or x.dtype.char not in "fd":
        return x.sum(axes, x.dtype)
    reduced = np.lib.array_utils.normalize_axis_tuple(axes, x.ndim)
    kept = [axis for axis in range(x.ndim) if axis not in reduced]
    if math.prod(x.shape[axis] for axis in reduced) <= _LONGEST_PLAIN_SUM:
        return np.einsum(x, list(range(x.ndim)), kept)
    is_pairwise = x.flags.c_contiguous and kept == list(range(len(kept)))
    return x.sum(axes, x.dtype if is_pairwise else np.float64).astype(x.dtype)
