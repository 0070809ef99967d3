"""The spectrogram and cepstral coefficients that TensorFlow's speech models start with."""

import numpy as np

from tfbridge.kernels.common.expectations import (
    Tensor,
    expect,
    expect_rank,
)
from tfbridge.kernels.common.registry import check, common_kernel, namespace

_LEAST_ENERGY = 1e-12


@common_kernel("AudioSpectrogram")
def spectrogram(
    samples: Tensor, *, window_size: int, stride: int, magnitude_squared: bool
) -> Tensor:
    """Whole windows only, each under a periodic Hann window and padded to a power of two."""
    expect_rank(samples, 2, "samples")
    expect(window_size > 1 and stride > 0, "needs a window_size above 1 and a stride above 0")
    starts = np.arange(0, samples.shape[0] - window_size + 1, stride)
    within = np.arange(window_size)
    frames = samples.T.astype(float)[:, starts[:, None] + within]
    window = 0.5 - 0.5 * np.cos(2 * np.pi * within / window_size)
    xp = namespace(samples)
    size = xp.abs(xp.fft.rfft(frames * window, 1 << (window_size - 1).bit_length()))
    return (size * size if magnitude_squared else size).astype(samples.dtype)


def _mel(frequency: Tensor) -> Tensor:
    xp = namespace(frequency)
    return 1127 * xp.log1p(xp.asarray(frequency, float) / 700)


def _filterbank(bins: int, rate: Tensor, low: float, high: float, count: int) -> Tensor:
    """Triangles that are evenly spaced in mels, as a weight for each bin and channel."""
    xp = namespace(rate)
    step, positions = 0.5 * rate.astype(float) / (bins - 1), xp.arange(bins)
    first, last = xp.trunc(1.5 + low / step), xp.trunc(high / step)
    check(last < bins, "has an upper_frequency_limit beyond half of the sample rate {}", rate)
    places = (_mel(positions * step) - _mel(low)) / (_mel(high) - _mel(low)) * (count + 1)
    weights = xp.maximum(1 - xp.abs(places[:, None] - xp.arange(1, count + 1)), 0)
    return weights * ((positions >= first) & (positions <= last))[:, None]


@common_kernel("Mfcc")
def mfcc(
    power: Tensor,
    sample_rate: Tensor,
    *,
    upper_frequency_limit: float,
    lower_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> Tensor:
    expect_rank(power, 3, "a spectrogram")
    expect_rank(sample_rate, 0, "a sample rate")
    low, high, count = lower_frequency_limit, upper_frequency_limit, filterbank_channel_count
    expect(0 <= low < high, "needs frequency limits that rise from 0 or more")
    expect(0 < dct_coefficient_count <= count, "needs a filterbank channel for each coefficient")
    expect(power.shape[2] > 1, "needs at least two frequencies")
    check(sample_rate > 0, "got the sample rate {}", sample_rate)
    bank = _filterbank(power.shape[2], sample_rate, low, high, count)
    xp = namespace(power)
    energies = xp.sqrt(power.astype(float)) @ bank
    angles = np.outer(np.arange(count) + 0.5, np.arange(dct_coefficient_count)) * np.pi / count
    cosines = xp.asarray(np.sqrt(2 / count) * np.cos(angles))
    return (xp.log(xp.maximum(energies, _LEAST_ENERGY)) @ cosines).astype(power.dtype)
