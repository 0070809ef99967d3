"""Layers, products and pools in the general tier: tuned once, and right for every shape."""

import numpy as np
import pytest
from support.general import Tuned
from support.tuning import normal

import tfbridge
from tfbridge.microkernels.calls import layers


def tanh_part(op, y):
    cubic = op("AddV2", y, op("Mul", 0.044715, op("Pow", y, 3.0)))
    return op("Tanh", op("Mul", cubic, (2 / np.pi) ** 0.5))


ACTIVATIONS = {
    "relu6": lambda op, y: op("Relu6", y),
    "relu": lambda op, y: op("Relu", y),
    "leaky": lambda op, y: op("LeakyRelu", y, alpha=-1.5),
    "sigmoid": lambda op, y: op("Sigmoid", y),
    "gelu": lambda op, y: op(
        "Mul", op("Mul", y, 0.5), op("Erfc", op("Mul", op("Neg", y), 0.5**0.5))
    ),
    "erf_gelu": lambda op, y: op(
        "Mul", y, op("AddV2", 0.5, op("Mul", 0.5, op("Erf", op("RealDiv", y, 2**0.5))))
    ),
    "tanh_gelu": lambda op, y: op("Mul", op("Mul", 0.5, y), op("AddV2", tanh_part(op, y), 1.0)),
    "swish": lambda op, y: op("Mul", op("Sigmoid", y), y),
}
IMAGES = (None, None, None, 5)


@pytest.mark.parametrize(
    ("name", "filters", "options"),
    [
        ("Conv2D", (3, 2, 5, 7), {"strides": (1, 2, 1, 1), "padding": "SAME"}),
        (
            "Conv2D",
            (2, 3, 5, 37),
            {"strides": (1,) * 4, "padding": "VALID", "dilations": (1, 2, 1, 1)},
        ),
        ("DepthwiseConv2dNative", (3, 3, 5, 1), {"strides": (1, 2, 2, 1), "padding": "SAME"}),
    ],
)
def test_convolutions_with_padding_and_batch_norm(bits, name, filters, options):
    weights, outputs = normal(*filters), max(filters[2:])
    statistics = [np.abs(normal(outputs)) + 1 for _ in range(4)]

    def formula(op, x):
        y = op(name, op("Pad", x, ((0, 0), (1, 0), (0, 2), (0, 0))), weights, **options)
        return op("Relu6", op("FusedBatchNormV3", y, *statistics, is_training=False)[0])

    tuned = Tuned(formula, [IMAGES], bits)
    assert tuned.ops == ["layer"]
    for shape in [(2, 40, 33, 5), (0, 4, 5, 5)]:
        tuned.check(normal(*shape))
    tuned.check(normal(5, 3, 4, 1).T)


@pytest.mark.parametrize(("groups", "outputs"), [(3, 4), (2, 21), (2, 64)])
def test_grouped_convolutions_keep_their_groups_apart(bits, groups, outputs):
    weights, bias = normal(1, 150, 2, groups * outputs), normal(groups * outputs)

    def formula(op, x):
        return op("BiasAdd", op("Conv2D", x, weights, strides=(1,) * 4, padding="SAME"), bias)

    tuned = Tuned(formula, [(None, 1, None, 2 * groups)], bits)
    assert tuned.ops == ["layer"]
    x = normal(2, 1, 170, 2 * groups)
    x[0, 0, 0, 2] = np.nan
    tuned.check(x)


def test_a_batch_too_large_for_one_call_goes_by_images(bits, monkeypatch):
    weights = normal(2, 2, 5, 3)

    def formula(op, x, residual):
        return op("AddV2", op("Conv2D", x, weights, strides=(1,) * 4, padding="SAME"), residual)

    tuned = Tuned(formula, [IMAGES, (None, None, None, 3)], bits)
    monkeypatch.setattr(layers, "MOST_PIXELS", 200)
    tuned.check(normal(3, 4, 4, 5), normal(3, 4, 4, 3))
    with pytest.raises(tfbridge.Unsupported, match="too large"):
        tuned(normal(1, 40, 4, 5), normal(1, 1, 1, 3))


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_residual_may_broadcast_either_way(bits, activation):
    weights, bias = normal(13, 35), normal(35)

    def formula(op, x, residual):
        y = op("BiasAdd", op("AddV2", op("MatMul", x, weights), residual), bias)
        return ACTIVATIONS[activation](op, y)

    tuned = Tuned(formula, [(None, None), (None, 35)], bits)
    assert tuned.ops == ["layer"]
    for rows, others in [(3, 3), (3, 1), (1, 3)]:
        x = normal(rows, 13)
        x[1:2, 0], x[2:, 1] = np.nan, np.inf
        tuned.check(x, normal(others, 35))
    with pytest.raises(tfbridge.InvalidInput, match="cannot broadcast"):
        tuned(normal(2, 13), normal(3, 35))
    with pytest.raises(tfbridge.InvalidInput, match=r"'tf.MatMul' has an input of shape \[2, 12\]"):
        tuned(normal(2, 12), normal(2, 35))


@pytest.mark.parametrize("scale", [0.7071, -(0.5**0.5)])
def test_what_is_not_quite_gelu_keeps_its_own_formula(bits, scale):
    weights = normal(13, 35)

    def formula(op, x):
        y = op("MatMul", x, weights)
        return op("Mul", op("Mul", y, 0.5), op("AddV2", op("Erf", op("Mul", y, scale)), 1.0))

    tuned = Tuned(formula, [(None, 13)], bits)
    assert tuned.ops == ["layer", "fusion"]
    tuned.check(normal(4, 13))


def test_a_step_of_an_activation_may_be_wanted_too(bits):
    weights = normal(13, 35)

    def formula(op, x):
        gate = op("Sigmoid", y := op("MatMul", x, weights))
        return [op("Mul", y, gate), gate]

    Tuned(formula, [(None, 13)], bits).check(normal(4, 13))


@pytest.mark.parametrize("channels", [5, 32, 43])
def test_squeeze_and_excite(bits, channels):
    spatial, squeeze, project = (
        normal(3, 3, channels, 1),
        normal(1, 1, channels, channels),
        normal(1, 1, channels, 7),
    )
    plain = {"strides": (1,) * 4, "padding": "SAME"}

    def formula(op, x):
        y = op("Relu6", op("DepthwiseConv2dNative", x, spatial, **plain))
        gate = op("Sigmoid", op("Conv2D", op("Mean", y, (1, 2), keep_dims=True), squeeze, **plain))
        return op("Conv2D", op("Mul", gate, y), project, **plain)

    tuned = Tuned(formula, [(None, None, None, channels)], bits)
    assert tuned.ops == ["layer", "pool", "layer", "layer"]
    for shape in [(1, 1, 1), (3, 7, 7), (2, 40, 33), (0, 2, 2), (2, 0, 3)]:
        x = normal(*shape, channels)
        x[1:2, :1, :1, 0] = np.nan
        tuned.check(x)


def test_a_gate_may_broadcast_either_way(bits):
    weights = normal(1, 1, 5, 7)

    def formula(op, x, gate):
        return op("Conv2D", op("Mul", x, gate), weights, strides=(1,) * 4, padding="VALID")

    tuned = Tuned(formula, [IMAGES, (None, 1, 1, 5)], bits)
    assert tuned.ops == ["layer"]
    for images, gates in [(3, 3), (3, 1), (1, 3)]:
        tuned.check(normal(images, 2, 3, 5), normal(gates, 1, 1, 5))
    with pytest.raises(tfbridge.InvalidInput, match="cannot broadcast"):
        tuned(normal(2, 2, 3, 5), normal(3, 1, 1, 5))


@pytest.mark.parametrize("name", ["MaxPool", "AvgPool", "MaxPool3D", "AvgPool3D"])
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_a_pool_counts_the_zeros_put_round_it(bits, name, padding):
    axes, weights = 3 if name.endswith("3D") else 2, np.eye(19, dtype=np.float32)

    def formula(op, x, other):
        padded = op("Pad", x, ((0, 0), *[(1, 2)] * axes, (0, 0)))
        options = {"ksize": (1, *[3] * axes, 1), "strides": (1, *[2] * axes, 1), "padding": padding}
        return [op("MatMul", other, weights), op(name, padded, **options)]

    tuned = Tuned(formula, [(*[None] * (axes + 1), 19), (None, 19)], bits)
    assert tuned.ops == [*["Pad"] * (padding == "SAME"), "layer", "pool"]
    for size in (0, 1, 6, 9):
        tuned.check(normal(2, *[size] * axes, 19) - 1, weights, atol=1e-6)


@pytest.mark.parametrize("pixels", [(1, 1), (5, 7), (130, 101)])
def test_group_norm_stores_no_deviations(bits, pixels):
    scale, weights = normal(1, 1, 1, 4, 3), np.eye(3, dtype=np.float32)

    def formula(op, x, other):
        mean = op("Mean", x, (1, 2, 4), keep_dims=True)
        variance = op("Mean", op("SquaredDifference", x, mean), (1, 2, 4), keep_dims=True)
        factor = op("Mul", op("Rsqrt", op("AddV2", variance, 0.01)), scale)
        return [op("MatMul", other, weights), op("Mul", op("Sub", x, mean), factor)]

    tuned = Tuned(formula, [(None, None, None, 4, 3), (None, 3)], bits)
    assert not list(tuned.main.walk("tf.SquaredDifference"))
    tuned.check(normal(2, *pixels, 4, 3) + 3, weights, rtol=1e-4)


def test_every_height_of_the_last_tile(bits):
    weights = normal(9, 40)
    tuned = Tuned(lambda op, x: op("MatMul", x, weights), [(None, 9)], bits)
    for x in (normal(rows, 9) for rows in range(18)):
        np.testing.assert_allclose(tuned(x)[0], x @ weights, atol=1e-5)


@pytest.mark.parametrize("adj_x", [False, True])
@pytest.mark.parametrize("adj_y", [False, True])
def test_products_of_two_activations(bits, adj_x, adj_y):
    def formula(op, x, y):
        return op("BatchMatMulV2", x, y, adj_x=adj_x, adj_y=adj_y)

    tuned, rng = Tuned(formula, [(None,) * 4, (None,) * 3], bits), np.random.default_rng(0)
    assert tuned.ops == ["product"]
    for _ in range(60):
        rows, depth, columns = rng.permutation([*rng.integers(0, 40, 2), rng.choice([1, 70, 900])])
        x = normal(2, rows, rng.choice([1, 3]), depth).swapaxes(1, 2)
        y = normal(rng.choice([1, 3]), depth, columns)[:, :, :: rng.choice([1, -1])]
        x[:1, :1, :1, :1], y[:1, :1, :1] = np.nan, np.inf
        operands = (each.mT.copy() if flag else each for each, flag in ((x, adj_x), (y, adj_y)))
        with np.errstate(invalid="ignore"):
            expected = (np.float64(x) @ y).astype(np.float32)
        np.testing.assert_allclose(tuned(*operands)[0], expected, 1e-5, 2e-4, strict=True)
    with pytest.raises(tfbridge.InvalidInput, match=r"'tf.BatchMatMulV2' cannot multiply"):
        tuned(normal(1, 1, 3, 3), normal(1, 4, 4))


def test_large_transposed_weights_are_read_where_they_are(bits):
    table = normal(4099, 257)

    def formula(op, x):
        return op("BatchMatMulV2", x, op("Pack", [table]), adj_y=True)

    tuned = Tuned(formula, [(None, None, 257)], bits)
    assert tuned.ops == ["product"]
    assert len(tuned.main.body.arguments) == 2
    tuned.check(normal(2, 9, 257))


@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_pools(bits, padding):
    weights = np.eye(37, dtype=np.float32)

    def formula(op, x, other):
        options = {"ksize": (1, 3, 2, 1), "strides": (1, 2, 3, 1), "padding": padding}
        means = [op("Mean", x, (1, -2), keep_dims=each) for each in (False, True)]
        pools = [op(name, x, **options) for name in ("MaxPool", "AvgPool")]
        return [op("MatMul", other, weights), *pools, *means]

    tuned = Tuned(formula, [(None, None, None, 37), (None, 37)], bits)
    assert tuned.ops == [*["pool"] * 4, "layer"]
    x = normal(3, 30, 23, 37)
    x[0, 0, 0], x[1, :5, :5], x[2, 7, 7] = np.nan, -np.inf, np.inf
    tuned.check(x, weights, atol=1e-6)
    tuned.check(normal(2, 2, 0, 37), weights)


@pytest.mark.parametrize(
    ("axes", "ops"), [((0,), ["pool"]), ((2, -4), ["pool"]), ((1, 2, 4), ["pool", "Mean"])]
)
def test_means_over_inner_axes(bits, axes, ops):
    def formula(op, x):
        return op("Mean", op("BatchMatMulV2", x, x), axes, keep_dims=len(axes) == 2)

    tuned = Tuned(formula, [(None,) * 5], bits)
    assert tuned.ops == ["product", *ops]
    tuned.check(normal(2, 3, 601, 7, 7), atol=1e-5)
