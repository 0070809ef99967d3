"""The checks of matrix and tensor products."""

from tfbridge.dialects.tf import Invalid
from tfbridge.kernels.common.expectations import Tensor, common_shape


def check_factors(a: Tensor, b: Tensor) -> None:
    if a.shape[-1] != b.shape[-2]:
        raise Invalid(f"cannot multiply matrices of {list(a.shape[-2:])} and {list(b.shape[-2:])}")
    common_shape(a.shape[:-2], b.shape[:-2])
