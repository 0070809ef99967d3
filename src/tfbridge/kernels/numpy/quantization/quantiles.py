"""The buckets of quantiles, which TFX Transform computes."""

import numpy as np

from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect_rank
from tfbridge.kernels.numpy_registry import numpy_kernel


@numpy_kernel("BoostedTreesBucketize")
def bucketize(features: list[Array], boundaries: list[Array]) -> list[Array]:
    """A boundary is the top of its bucket, and the last bucket also takes all that is larger."""
    buckets = []
    for values, tops in zip(features, boundaries, strict=True):
        expect_rank(values, 1, "each feature")
        expect_rank(tops, 1, "each list of boundaries")
        found = np.minimum(np.searchsorted(tops, values), max(len(tops) - 1, 0))
        buckets.append(np.where(np.isnan(values), 0, found))
    return buckets
