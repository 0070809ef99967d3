"""Fourier transforms over the last one, two or three axes."""

import math
from collections.abc import Sequence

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
from tfbridge.kernels.common.registry import common_kernel, namespace


def _spectrum_shape(lengths: Sequence[int]) -> tuple[int, ...]:
    """A real signal's spectrum is symmetric, so half of the last axis holds it all."""
    return (*lengths[:-1], lengths[-1] // 2 + 1 if lengths[-1] else 0)


def _cropped(x: Tensor, sizes: Sequence[int]) -> Tensor:
    expect_least_rank(x, len(sizes), "an input")
    if any(0 < given < size for given, size in zip(x.shape[-len(sizes) :], sizes, strict=True)):
        raise Invalid(f"needs inner dimensions of {list(sizes)} or more, not {list(x.shape)}")
    return x[(..., *map(slice, sizes))]


def _register(suffix: str, rank: int) -> None:
    axes = tuple(range(-rank, 0))

    @common_kernel(f"FFT{suffix}")
    def forward(x: Tensor) -> Tensor:
        expect_least_rank(x, rank, "an input")
        xp = namespace(x)
        return x if x.size == 0 else xp.fft.fftn(x, axes=axes)

    @common_kernel(f"IFFT{suffix}")
    def inverse(x: Tensor) -> Tensor:
        expect_least_rank(x, rank, "an input")
        xp = namespace(x)
        return x if x.size == 0 else xp.fft.ifftn(x, axes=axes)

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
        return xp.fft.rfftn(x, axes=axes).astype(Tcomplex)

    @common_kernel(f"IRFFT{suffix}")
    def real_inverse(x: Tensor, fft_length: Const, *, Treal: DTypeLike) -> Tensor:
        lengths = sizes_in(fft_length, rank, "fft_length")
        xp = namespace(x)
        if (x := _cropped(x, _spectrum_shape(lengths))).size == 0:
            return xp.zeros(x.shape[:-rank] + lengths, Treal)
        return xp.fft.irfftn(x, lengths, axes).astype(Treal)


_register("", 1)
_register("2D", 2)
_register("3D", 3)
