"""Upsampling, and concatenation in place."""

import numpy as np
import pytest
from support.general import Tuned
from support.tuning import normal

import tfbridge
from tfbridge import ir

PLAIN = {"strides": (1,) * 4, "padding": "SAME"}


def sizes(count):
    return ir.TensorType((count,), ir.i32)


def unusual(x):
    x.flat[:: x.size // 3 + 1] = [np.nan, np.inf, -np.inf][: len(x.flat[:: x.size // 3 + 1])]
    return x


@pytest.mark.parametrize("name", ["ResizeBilinear", "ResizeNearestNeighbor"])
@pytest.mark.parametrize("option", ["", "align_corners", "half_pixel_centers"])
def test_resizing(bits, name, option):
    options, rng = {option: True} if option else {}, np.random.default_rng(0)
    tuned = Tuned(lambda op, *xs: op(name, *xs, **options), [(None,) * 4, sizes(2)], bits)
    assert tuned.ops == ["resample"]
    for _ in range(20):
        old, new = rng.permutation(14)[:4].reshape(2, 2) + 1
        x = normal(2, *old, rng.choice([1, 3, 16, 37]))
        tuned.check(x, np.int32(new), atol=1e-6)
        tuned.check(unusual(x), np.int32(old), atol=0)
    tuned.check(normal(0, 2, 2, 3), np.int32([4, 4]))
    with pytest.raises(tfbridge.InvalidInput, match=f"'tf.{name}' needs every entry"):
        tuned(x, np.int32([0, 2]))


def repeat(op, x, axis, count):
    """As Keras spells it."""
    shape = [op("GatherV2", op("Shape", x), n, 0) for n in range(4)]
    shape[axis] = op("Mul", shape[axis], count)
    counts = tuple(count if n == axis + 1 else 1 for n in range(5))
    return op("Reshape", op("Tile", op("ExpandDims", x, axis + 1), counts), op("Pack", shape))


def test_pixels_are_repeated_in_one_pass(bits):
    tuned = Tuned(
        lambda op, x: repeat(op, repeat(op, x, 1, 2), 2, 3), [(None, None, None, 19)], bits
    )
    assert tuned.ops == ["resample"]
    tuned.check(unusual(normal(2, 3, 5, 19)), atol=0)
    tuned.check(normal(2, 0, 5, 19))


@pytest.mark.parametrize(
    ("taps", "strides", "dilation"),
    [((2, 2), (2, 2), 1), ((3, 3), (2, 2), 1), ((1, 16), (1, 8), 1), ((2, 5), (3, 1), 1), ((3, 2), (1, 1), 2), ((3, 2, 2), (2, 2, 1), 1)],
)  # fmt: skip
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_transposed_convolutions(bits, taps, strides, dilation, padding):
    filters, rank = normal(*taps, 19, 4), len(taps) + 2
    name = "Conv2DBackpropInput" if rank == 4 else "Conv3DBackpropInputV2"
    options = {
        "strides": (1, *strides, 1),
        "dilations": (1, *[dilation] * len(taps), 1),
        "padding": padding,
    }

    def formula(op, x, *sizes):
        return op(name, op("Pack", [*sizes, 19]), filters, x, **options)

    scalars = [ir.TensorType((), ir.i32)] * (rank - 1)
    tuned = Tuned(formula, [(*[None] * (rank - 1), 4), *scalars], bits)
    assert tuned.ops == ["Pack", "layer", "resample"]
    for large in np.random.default_rng(0).integers(16, 23, (3, len(taps))):
        spans = (np.array(taps) - 1) * dilation * (padding == "VALID")
        x = normal(2, *-((spans - large) // strides), 4)
        tuned.check(unusual(x), *(np.array(n, np.int32) for n in (2, *large)))
    with pytest.raises(tfbridge.InvalidInput, match=f"'tf.{name}' needs a gradient"):
        tuned(x, *(np.array(n, np.int32) for n in (2, *large + 9)))


def test_a_dense_block_copies_only_its_input(bits):
    filters = [normal(3, 3, 35 + 18 * n, 18) / 16 for n in range(3)]

    def formula(op, x):
        for each in filters:
            x = op("ConcatV2", [x, op("Relu", op("Conv2D", x, each, **PLAIN))], 3)
        return x

    tuned = Tuned(formula, [(None, None, None, 35)], bits)
    for shape in [(0, 1, 1), (1, 1, 1), (2, 13, 15)]:
        tuned.check(normal(*shape, 35))
    assert [each for each in tuned.kernels if each not in ("layer", "winograd")] == ["resample"]


def test_parts_of_every_kind_and_their_other_users(bits):
    filters = normal(1, 1, 5, 3)

    def formula(op, x, other):
        y = op("Conv2D", x, filters, **PLAIN)
        pooled = op("MaxPool", y, ksize=(1, 2, 2, 1), **PLAIN)
        joined = op("ConcatV2", [repeat(op, other, 2, 2), y, op("Exp", y), pooled, y], -1)
        return [joined, op("ConcatV2", [y, y], 3), op("Reshape", pooled, (-1,))]

    tuned = Tuned(formula, [(None, None, None, 5), (None, None, None, 2)], bits)
    tuned.check(unusual(normal(2, 3, 8, 5)), normal(2, 3, 4, 2))
    for other in (normal(2, 3, 5, 2), normal(1, 3, 4, 2)):
        with pytest.raises(tfbridge.InvalidInput, match=r"'tf.ConcatV2' cannot join"):
            tuned(normal(2, 3, 8, 5), other)
