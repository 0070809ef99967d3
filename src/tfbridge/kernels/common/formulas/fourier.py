"""Fourier transforms over the last one, two or three axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tfbridge.dialects.tf import Const, Invalid
from tfbridge.kernels.common.expectations import (
    Tensor,
    expect_least_rank,
)
from tfbridge.kernels.common.operands import (
    sizes_in,
)
from tfbridge.kernels.common.registry import check, common_kernel, namespace


def _spectrum_shape(lengths: Sequence[int]) -> tuple[int, ...]:
    """A real signal's spectrum is symmetric, so half of the last axis holds it all."""
    return (*lengths[:-1], lengths[-1] // 2 + 1 if lengths[-1] else 0)


def _cropped(x: Tensor, sizes: Sequence[int]) -> Tensor:
    expect_least_rank(x, len(sizes), "an input")
    if not _are_numbers(sizes):
        return _cropped_to_open_sizes(x, sizes)
    if any(0 < given < size for given, size in zip(x.shape[-len(sizes) :], sizes, strict=True)):
        raise Invalid(f"needs inner dimensions of {list(sizes)} or more, not {list(x.shape)}")
    return x[(..., *map(slice, sizes))]


def _are_numbers(sizes: Sequence[Any]) -> bool:
    """As opposed to the symbols of `jax.export`."""
    return all(isinstance(each, int) for each in sizes)


def _cropped_to_open_sizes(x: Tensor, sizes: Sequence[Any]) -> Tensor:
    """Whether the input is long enough may show only as the program runs."""
    xp, inner = namespace(x), x.shape[-len(sizes) :]
    if tuple(inner) == tuple(sizes):
        return x
    for given, size in zip(inner, sizes, strict=True):
        check(
            xp.asarray(given - size) >= 0,
            "needs an inner dimension of {} or more",
            xp.asarray(size),
        )
    padded = xp.pad(x, [(0, 0)] * (x.ndim - len(sizes)) + [(0, each) for each in sizes])
    return padded[(..., *map(slice, sizes))]


def _library(x: Tensor, lengths: Sequence[Any]) -> Any:
    if _are_numbers(lengths):
        return namespace(x).fft
    from tfbridge.kernels.common import open_fourier  # It imports JAX.

    return open_fourier


def _register(suffix: str, rank: int) -> None:
    axes = tuple(range(-rank, 0))

    @common_kernel(f"FFT{suffix}")
    def forward(x: Tensor) -> Tensor:
        expect_least_rank(x, rank, "an input")
        return x if x.size == 0 else _library(x, x.shape[-rank:]).fftn(x, axes=axes)

    @common_kernel(f"IFFT{suffix}")
    def inverse(x: Tensor) -> Tensor:
        expect_least_rank(x, rank, "an input")
        return x if x.size == 0 else _library(x, x.shape[-rank:]).ifftn(x, axes=axes)

    @common_kernel(f"RFFT{suffix}")
    def real_forward(x: Tensor, fft_length: Const, *, Tcomplex: DTypeLike) -> Tensor:
        lengths = sizes_in(fft_length, rank, "fft_length")
        xp = namespace(x)
        if (x := _cropped(x, lengths)).size == 0:
            return xp.zeros(x.shape[:-rank] + _spectrum_shape(lengths), Tcomplex)
        if xp is np:  # Unscaled, NumPy would work in float64, and take nine times as long.
            spectrum = np.fft.rfftn(x, axes=axes, norm="forward")
            spectrum *= math.prod(lengths)
            return spectrum.astype(Tcomplex, copy=False)
        return _library(x, lengths).rfftn(x, axes=axes).astype(Tcomplex)

    @common_kernel(f"IRFFT{suffix}")
    def real_inverse(x: Tensor, fft_length: Const, *, Treal: DTypeLike) -> Tensor:
        lengths = sizes_in(fft_length, rank, "fft_length")
        xp = namespace(x)
        if (x := _cropped(x, _spectrum_shape(lengths))).size == 0:
            return xp.zeros(x.shape[:-rank] + lengths, Treal)
        return _library(x, lengths).irfftn(x, lengths, axes).astype(Treal)


_register("", 1)
_register("2D", 2)
_register("3D", 3)
