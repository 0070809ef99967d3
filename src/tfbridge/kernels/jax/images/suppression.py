"""Non-maximum suppression, in the padded form whose result has a fixed size."""

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf import Const, Invalid
from tfbridge.dialects.tf.calling import NotSupported
from tfbridge.kernels.common.expectations import expect_rank, expect_shape
from tfbridge.kernels.common.operands import widened
from tfbridge.kernels.jax.operands import Triple
from tfbridge.kernels.jax_registry import check, kernel


def _overlaps(boxes: jax.Array, chosen: jax.Array) -> jax.Array:
    """Intersection over union with one of the boxes. Either pair of corners may come first."""
    low, high = jnp.minimum(boxes[:, :2], boxes[:, 2:]), jnp.maximum(boxes[:, :2], boxes[:, 2:])
    areas = jnp.prod(high - low, axis=1)
    sides = jnp.minimum(high, high[chosen]) - jnp.maximum(low, low[chosen])
    shared = jnp.prod(jnp.maximum(sides, 0), axis=1)
    return jnp.where(shared > 0, shared / (areas + areas[chosen] - shared), 0)


@kernel("NonMaxSuppressionV4")
def non_max_suppression(
    boxes: jax.Array,
    scores: jax.Array,
    max_output_size: Const,
    iou_threshold: jax.Array,
    score_threshold: jax.Array,
    *,
    pad_to_max_output_size: bool,
) -> tuple[jax.Array, jax.Array]:
    """Of boxes with equal scores, the earlier goes first."""
    if not pad_to_max_output_size:
        raise NotSupported(
            "has a result whose size depends on the data; set pad_to_max_output_size"
        )
    expect_rank(scores, 1, "scores")
    expect_shape(boxes, (scores.size, 4), "boxes")
    for scalar in (max_output_size, iou_threshold, score_threshold):
        expect_rank(scalar, 0, "a size and thresholds")
    if (limit := max_output_size.item()) < 0:
        raise Invalid(f"has the negative output size {limit}")
    check((iou_threshold >= 0) & (iou_threshold <= 1), "got an overlap threshold outside [0, 1]")

    iou_threshold, score_threshold = (
        each.astype(scores.dtype) for each in (iou_threshold, score_threshold)
    )

    def choose(state: Triple) -> Triple:
        selected, count, live = state
        best = jnp.argmax(jnp.where(live, scores, -jnp.inf))
        suppressed = _overlaps(widened(boxes), best).astype(scores.dtype) > iou_threshold
        live = (live & ~suppressed).at[best].set(False)
        return selected.at[count].set(best.astype(jnp.int32)), count + 1, live

    state = jnp.zeros(limit, jnp.int32), jnp.zeros((), jnp.int32), scores > score_threshold
    if limit and scores.size != 0:
        state = lax.while_loop(lambda each: (each[1] < limit) & jnp.any(each[2]), choose, state)
    return state[:2]
