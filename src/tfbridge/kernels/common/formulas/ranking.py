"""Whether targets rank among the best predictions."""

from tfbridge.kernels.common.expectations import Tensor, expect_rank, expect_shape
from tfbridge.kernels.common.registry import common_kernel, namespace


@common_kernel("InTopKV2")
def in_top_k_v2(predictions: Tensor, targets: Tensor, k: Tensor) -> Tensor:
    """Ties at the boundary are all in. A bad target, or a row that is not finite, is not."""
    expect_rank(predictions, 2, "predictions")
    expect_shape(targets, predictions.shape[:1], "targets")
    expect_shape(k, (), "k")
    xp = namespace(predictions)
    is_target = targets[:, None] == xp.arange(predictions.shape[1])
    own = xp.sum(predictions, 1, where=is_target, keepdims=True)
    is_sound = is_target.any(1) & xp.isfinite(predictions).all(1)
    return is_sound & (xp.sum(predictions > own, 1) < k)


@common_kernel("InTopK")
def in_top_k(predictions: Tensor, targets: Tensor, *, k: int) -> Tensor:
    xp = namespace(predictions)
    return in_top_k_v2(predictions, targets, xp.asarray(k))
