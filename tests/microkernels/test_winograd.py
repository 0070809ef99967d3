"""Layers of 3x3 taps, in the form that does fewer products."""

import numpy as np
import pytest
from support.general import Tuned
from support.tuning import normal

from tfbridge.microkernels import scheduling

PLAIN = {"strides": (1,) * 4, "padding": "SAME"}


@pytest.fixture
def free_transforms(monkeypatch):
    """So that small layers take this form too."""
    for name in ("_PIXELS_COST", "_SUMS_COST", "_FILTER_COST"):
        monkeypatch.setattr(scheduling, name, 0)


@pytest.mark.parametrize(("channels", "outputs"), [(3, 7), (24, 16), (150, 37), (257, 64)])
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_odd_sizes_with_the_whole_epilogue(bits, free_transforms, channels, outputs, padding):
    filters, vectors = normal(3, 3, channels, outputs) / 8, normal(3, outputs)

    def formula(op, x, residual):
        y = op("BiasAdd", op("Conv2D", x, filters, strides=(1,) * 4, padding=padding), vectors[0])
        return op("Relu", op("AddV2", op("AddV2", op("Mul", y, vectors[1]), vectors[2]), residual))

    tuned = Tuned(formula, [(None, None, None, channels), (None, None, None, outputs)], bits)
    kernels, less = set(), 2 * (padding == "VALID")
    for batch, height, width in np.random.default_rng(0).integers((1, 3, 3), (4, 22, 22), (12, 3)):
        x = normal(batch, height, width, channels)
        tuned.check(x, normal(batch, height - less, width - less, outputs))
        kernels.add(tuple(tuned.kernels))
    assert ("winograd",) in kernels


@pytest.mark.parametrize(("planes", "stride"), [(3, 1), (2, 2)])
def test_volumes(bits, free_transforms, planes, stride):
    filters = normal(planes, 3, 3, 20, 18) / 8

    def formula(op, x):
        return op("Conv3D", x, filters, strides=(1, stride, 1, 1, 1), padding="SAME")

    tuned = Tuned(formula, [(None, None, None, None, 20)], bits)
    tuned.check(normal(2, 5, 11, 14, 20))
    assert tuned.kernels == ["winograd"]


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_what_is_not_finite_goes_to_the_plain_layer(bits, free_transforms, value):
    filters = normal(3, 3, 32, 32) / 16
    tuned = Tuned(
        lambda op, x: op("Relu6", op("Conv2D", x, filters, **PLAIN)), [(None, None, None, 32)], bits
    )
    x = normal(1, 16, 16, 32)
    x[0, 5, 5:7, 3] = value
    tuned.check(x)
    assert tuned.kernels == ["winograd", "layer"]


def test_a_large_pixel_harms_only_the_windows_that_hold_it(bits, free_transforms):
    filters = normal(3, 3, 32, 32)
    tuned = Tuned(lambda op, x: op("Conv2D", x, filters, **PLAIN), [(None, None, None, 32)], bits)
    x = normal(1, 16, 16, 32)
    before = tuned(x)[0].copy()
    x[0, 6, 9] = 1e30
    after = tuned(x)[0]
    after[0, 5:8, 8:11] = before[0, 5:8, 8:11]
    np.testing.assert_array_equal(after, before)


def test_it_is_as_accurate_as_plain_sums(bits):
    filters, x = normal(3, 3, 256, 32), abs(normal(1, 14, 14, 256))
    tuned = Tuned(
        lambda op, x: op("Conv2D", x, filters, strides=(1,) * 4, padding="VALID"),
        [(None, None, None, 256)],
        bits,
    )
    windows = np.lib.stride_tricks.sliding_window_view(np.float64(x), (3, 3), (1, 2))
    exact = np.einsum("nyxcij,ijco->nyxo", windows, filters)
    by_rows = np.concatenate([tuned(x[:, n : n + 3])[0] for n in range(12)], 1)
    assert (tuned(x)[0] - exact).std() < (by_rows - exact).std() < 2e-6 * exact.std()
