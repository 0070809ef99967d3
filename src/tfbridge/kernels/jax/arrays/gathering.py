"""Reading at computed indices. An index out of range fails the call, as it does on the CPU."""

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf.calling import Const
from tfbridge.dialects.tf.ops.array.gathering import gathered
from tfbridge.kernels.common.expectations import expect_least_rank
from tfbridge.kernels.common.indexing import gathered_shape, ignores_bad_indices
from tfbridge.kernels.common.operands import axis_in, expect_within
from tfbridge.kernels.jax_registry import kernel


def take(params: jax.Array, indices: jax.Array, axis: int = 0, batch_dims: int = 0) -> jax.Array:
    shape = (*params.shape[:axis], *indices.shape[batch_dims:], *params.shape[axis + 1 :])
    if 0 in shape:
        return jnp.zeros(shape, params.dtype)
    expect_within(indices, params.shape[axis])
    if params.size == 0:
        return jnp.zeros(shape, params.dtype)

    def unbatched(params: jax.Array, indices: jax.Array) -> jax.Array:
        return jnp.take(params, indices, axis - batch_dims, mode="clip")

    batched = unbatched
    for _ in range(batch_dims):
        batched = jax.vmap(batched)
    return batched(params, indices)


@kernel("Gather")
def gather(params: jax.Array, indices: jax.Array) -> jax.Array:
    expect_least_rank(params, 1, "params")
    return take(params, indices)


@kernel("GatherV2")
def gather_v2(params: jax.Array, indices: jax.Array, axis: Const, *, batch_dims: int) -> jax.Array:
    gathered(params.shape, indices.shape, along := axis_in(axis, params.ndim), batch_dims)
    return take(params, indices, along, batch_dims + indices.ndim * (batch_dims < 0))


def check_index_rows(indices: jax.Array, shape: tuple[int, ...], policy: str = "") -> None:
    if not ignores_bad_indices(policy):
        for axis in range(indices.shape[-1]):
            expect_within(indices[..., axis], shape[axis])


@kernel("GatherNd")
def gather_nd(params: jax.Array, indices: jax.Array, *, bad_indices_policy: str) -> jax.Array:
    """Under the policy IGNORE, an index out of range reads zeros."""
    shape, depth = gathered_shape(params, indices), indices.shape[-1]
    if params.size == 0:
        return jnp.zeros(shape, params.dtype)
    check_index_rows(indices, params.shape, bad_indices_policy)
    if depth == 0:
        return jnp.broadcast_to(params, shape)
    addressed = tuple(range(depth))
    numbers = lax.GatherDimensionNumbers(
        tuple(range(indices.ndim - 1, len(shape))), addressed, addressed
    )
    mode = "fill" if bad_indices_policy == "IGNORE" else "clip"
    window = (1,) * depth + params.shape[depth:]
    return lax.gather(params, indices, numbers, window, mode=mode, fill_value=0)
