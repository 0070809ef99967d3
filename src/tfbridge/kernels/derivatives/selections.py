"""Derivatives of the ops that pick among elements, and of products that may hold a zero."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf.calling import Const
from tfbridge.kernels.common.operands import distinct_axes
from tfbridge.kernels.derivatives.registry import (
    kernel_of,
    no_gradient,
    partial_gradient,
    surrogate,
    unconjugated,
)

no_gradient("LinSpace", "OneHot", "Range")
partial_gradient("PadV2", operands=1)
unconjugated("Cumprod", "SegmentProd", "UnsortedSegmentProd")
surrogate("Cumprod")(kernel_of("Cumprod"))


@surrogate("EuclideanNorm")
def euclidean_norm(x: jax.Array, axes: Const, *, keep_dims: bool) -> jax.Array:
    """It is flat at zero."""
    squares = jnp.sum((x * x.conj()).real, distinct_axes(axes, x.ndim), keepdims=keep_dims)
    return lax.sqrt(jnp.where(squares == 0, 1, squares)).astype(x.dtype)


@surrogate("NthElement")
def nth_element(x: jax.Array, n: jax.Array, *, reverse: bool) -> jax.Array:
    """Equal elements share the gradient."""
    is_chosen = x == kernel_of("NthElement")(lax.stop_gradient(x), n, reverse=reverse)[..., None]
    return jnp.sum(x * is_chosen, -1) / jnp.sum(is_chosen, -1, x.dtype)


@surrogate("TensorScatterUpdate")
def scatter_update(
    x: jax.Array, indices: jax.Array, updates: jax.Array, *, bad_indices_policy: str
) -> jax.Array:
    """Each update gets the gradient, also one that a later one overwrites."""
    policy = {"bad_indices_policy": bad_indices_policy}
    cleared = kernel_of("TensorScatterUpdate")(x, indices, jnp.zeros_like(updates), **policy)
    updated: jax.Array = kernel_of("TensorScatterAdd")(cleared, indices, updates, **policy)
    return updated


def _segment_products(unsorted: bool) -> Callable[..., jax.Array]:
    prefix = "UnsortedSegment" if unsorted else "Segment"

    def product(data: jax.Array, ids: jax.Array, *count: Const) -> jax.Array:
        """Each element times the product of the others in its segment."""

        def by_segment(kind: str, values: jax.Array) -> jax.Array:
            reduced: jax.Array = kernel_of(prefix + kind)(values, ids, *count)
            return reduced

        def by_row(kind: str, values: jax.Array) -> jax.Array:
            return jnp.take(by_segment(kind, values), jnp.asarray(ids), 0, mode="clip")

        fixed, is_zero = lax.stop_gradient(data), data == 0
        factors = jnp.where(is_zero, 1, fixed)
        other_zeros = by_row("Sum", is_zero.astype(jnp.int32)) - is_zero
        others = jnp.where(other_zeros > 0, 0, by_row("Prod", factors) / factors)
        return by_segment("Sum", data * others)

    return product


surrogate("SegmentProd")(_segment_products(unsorted=False))
surrogate("UnsortedSegmentProd")(_segment_products(unsorted=True))
