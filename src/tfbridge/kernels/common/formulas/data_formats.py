"""Translating axes and sizes from one data format to another."""

import numpy as np

from tfbridge.dialects.tf import Invalid
from tfbridge.kernels.common.expectations import Tensor
from tfbridge.kernels.common.registry import common_kernel, namespace


def _expect_permutation(source: str, target: str) -> None:
    is_valid = len(set(source)) == len(source) and len(source) in (4, 5)
    if not is_valid or sorted(source) != sorted(target):
        raise Invalid(f"needs two orders of the same 4 or 5 letters, not {source!r} and {target!r}")


@common_kernel("DataFormatDimMap")
def map_axes(axes: Tensor, *, src_format: str, dst_format: str) -> Tensor:
    _expect_permutation(src_format, dst_format)
    xp = namespace(axes)
    table = xp.array([dst_format.index(letter) for letter in src_format], axes.dtype)
    return table[axes % len(src_format)]


@common_kernel("DataFormatVecPermute")
def permute_sizes(x: Tensor, *, src_format: str, dst_format: str) -> Tensor:
    """`x` has a size or a pair for each dimension, or for the spatial ones alone."""
    _expect_permutation(src_format, dst_format)
    rank = len(src_format)
    if x.ndim == 0 or x.shape[0] not in (rank, rank - 2) or x.shape[1:] not in ((), (2,)):
        raise Invalid(f"needs {rank} or {rank - 2} sizes or pairs, not the shape {list(x.shape)}")
    if x.shape[0] != rank:
        spatial = "DHW"[5 - rank :]
        src_format, dst_format = (
            "".join(letter for letter in each if letter in spatial)
            for each in (src_format, dst_format)
        )
        if len(src_format) != x.shape[0]:
            raise Invalid(f"needs formats that name the spatial dimensions {spatial}")
    return x[np.array([src_format.index(letter) for letter in dst_format])]
