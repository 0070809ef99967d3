"""Reducing along axes, all at once or cumulatively."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf.calling import Const
from tfbridge.kernels.common.operands import (
    DType,
    axis_in,
    distinct_axes,
    finite_range,
    full_range,
    searched_axis,
    widened,
)
from tfbridge.kernels.jax.operands import is_float, is_integer
from tfbridge.kernels.jax_registry import kernel

_Reduction = Callable[[jax.Array, tuple[int, ...]], jax.Array]


def _mean(x: jax.Array, axes: tuple[int, ...]) -> jax.Array:
    """Integers are summed in 64 bits, and their mean is rounded towards zero."""
    size = math.prod(x.shape[axis] for axis in axes)
    if not is_integer(x):
        return jnp.sum(x, axes) / jnp.array(size, x.dtype)
    total = jnp.sum(x, axes)
    return total if size == 0 else lax.div(total, jnp.array(size, total.dtype))


def _euclidean_norm(x: jax.Array, axes: tuple[int, ...]) -> jax.Array:
    squares = jnp.sum(x * x.conj(), axes, x.dtype).real
    return lax.sqrt(squares.astype(jnp.float64) if is_integer(x) else squares)


_REDUCTIONS: dict[str, _Reduction] = {
    "All": jnp.all,
    "Any": jnp.any,
    "EuclideanNorm": _euclidean_norm,
    "Max": lambda x, axes: jnp.max(x, axes, initial=full_range(x.dtype)[0]),
    "Mean": _mean,
    "Min": lambda x, axes: jnp.min(x, axes, initial=full_range(x.dtype)[1]),
    "Prod": lambda x, axes: jnp.prod(x, axes, x.dtype),
    "Sum": lambda x, axes: jnp.sum(x, axes, x.dtype),
}
# Each with its identity.
_SCANS: dict[str, tuple[Callable[..., jax.Array], float]] = {
    "Cumprod": (lax.cumprod, 1),
    "Cumsum": (lax.cumsum, 0),
    "CumulativeLogsumexp": (lax.cumlogsumexp, -math.inf),
}


def _register_reduction(op_type: str, reduction: _Reduction) -> None:
    @kernel(op_type)
    def apply(x: jax.Array, axes: Const, *, keep_dims: bool) -> jax.Array:
        reduced = distinct_axes(axes, x.ndim)
        result = reduction(widened(x), reduced).astype(x.dtype)
        return jnp.expand_dims(result, reduced) if keep_dims else result


def _register_scan(op_type: str, scan: Callable[..., jax.Array], identity: float) -> None:
    @kernel(op_type)
    def apply(x: jax.Array, axis: Const, *, exclusive: bool, reverse: bool) -> jax.Array:
        along = axis_in(axis, x.ndim)
        if x.size == 0:
            return x
        if exclusive:
            shift = (-1, 1, 0) if reverse else (1, -1, 0)
            shifts = [shift if each == along else (0, 0, 0) for each in range(x.ndim)]
            x = lax.pad(x, jnp.array(identity, x.dtype), shifts)
        return scan(widened(x), along, reverse).astype(x.dtype)


for _name, _reduction in _REDUCTIONS.items():
    _register_reduction(_name, _reduction)
for _name, (_scan, _identity) in _SCANS.items():
    _register_scan(_name, _scan, _identity)


@kernel("ArgMax")
def arg_max(x: jax.Array, dimension: Const, *, output_type: DType) -> jax.Array:
    """The first of the greatest. NaN and -inf count as the lowest finite value."""
    lowest, _ = finite_range(x.dtype)
    keys = jnp.where(x > lowest, x, lowest) if is_float(x) else x
    return lax.argmax(keys, searched_axis(x, dimension), output_type)


@kernel("ArgMin")
def arg_min(x: jax.Array, dimension: Const, *, output_type: DType) -> jax.Array:
    """The first of the least. NaN and inf count as the highest finite value."""
    _, highest = finite_range(x.dtype)
    keys = jnp.where(x < highest, x, highest) if is_float(x) else x
    return lax.argmin(keys, searched_axis(x, dimension), output_type)
