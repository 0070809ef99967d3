"""The spectrogram and cepstral coefficients that TensorFlow's speech models start with."""

import jax
import jax.numpy as jnp
import numpy as np

from tfbridge.kernels.common.expectations import expect, expect_rank
from tfbridge.kernels.jax.precision import product
from tfbridge.kernels.jax_registry import check, kernel

_LEAST_ENERGY = 1e-12


@kernel("AudioSpectrogram")
def spectrogram(
    samples: jax.Array, *, window_size: int, stride: int, magnitude_squared: bool
) -> jax.Array:
    """Whole windows only, each under a periodic Hann window and padded to a power of two."""
    expect_rank(samples, 2, "samples")
    expect(window_size > 1 and stride > 0, "needs a window_size above 1 and a stride above 0")
    starts = np.arange(0, samples.shape[0] - window_size + 1, stride)
    within = np.arange(window_size)
    frames = samples.T.astype(float)[:, starts[:, None] + within]
    window = 0.5 - 0.5 * np.cos(2 * np.pi * within / window_size)
    size = jnp.abs(jnp.fft.rfft(frames * window, 1 << (window_size - 1).bit_length()))
    return (size * size if magnitude_squared else size).astype(samples.dtype)


def _mel(frequency: jax.typing.ArrayLike) -> jax.Array:
    return 1127 * jnp.log1p(jnp.asarray(frequency, float) / 700)


def _filterbank(bins: int, rate: jax.Array, low: float, high: float, count: int) -> jax.Array:
    """Triangles that are evenly spaced in mels, as a weight for each bin and channel."""
    step, positions = 0.5 * rate.astype(float) / (bins - 1), jnp.arange(bins)
    first, last = jnp.trunc(1.5 + low / step), jnp.trunc(high / step)
    check(last < bins, "has an upper_frequency_limit beyond half of the sample rate {}", rate)
    places = (_mel(positions * step) - _mel(low)) / (_mel(high) - _mel(low)) * (count + 1)
    weights = jnp.maximum(1 - jnp.abs(places[:, None] - jnp.arange(1, count + 1)), 0)
    return weights * ((positions >= first) & (positions <= last))[:, None]


@kernel("Mfcc")
def mfcc(
    power: jax.Array,
    sample_rate: jax.Array,
    *,
    upper_frequency_limit: float,
    lower_frequency_limit: float,
    filterbank_channel_count: int,
    dct_coefficient_count: int,
) -> jax.Array:
    expect_rank(power, 3, "a spectrogram")
    expect_rank(sample_rate, 0, "a sample rate")
    low, high, count = lower_frequency_limit, upper_frequency_limit, filterbank_channel_count
    expect(0 <= low < high, "needs frequency limits that rise from 0 or more")
    expect(0 < dct_coefficient_count <= count, "needs a filterbank channel for each coefficient")
    expect(power.shape[2] > 1, "needs at least two frequencies")
    check(sample_rate > 0, "got the sample rate {}", sample_rate)
    bank = _filterbank(power.shape[2], sample_rate, low, high, count)
    energies = product(jnp.sqrt(power.astype(float)), bank)
    angles = np.outer(np.arange(count) + 0.5, np.arange(dct_coefficient_count)) * np.pi / count
    cosines = jnp.asarray(np.sqrt(2 / count) * np.cos(angles))
    return product(jnp.log(jnp.maximum(energies, _LEAST_ENERGY)), cosines).astype(power.dtype)
