"""What `tfbridge-tune-general` makes of graphs with open shapes."""

import pytest
from support import general
from support.general import Tuned
from support.tuning import normal

import tfbridge
from tfbridge.dialects.stablehlo.custom_calls import refuse_microkernel_calls

pytestmark = general.needs_microkernels
BITS = max(general.WIDTHS, default=0)


@pytest.fixture
def however_small(monkeypatch):
    general.however_small(monkeypatch)


def size(op, x, axis):
    return op("StridedSlice", op("Shape", x), (axis,), (axis + 1,), (1,), shrink_axis_mask=1)


def dense(op, x, weights, free=(0, 1)):
    """As `tensordot` spells it."""
    outer, inner = (op("GatherV2", op("Shape", x), axes, 0) for axes in (free, (2,)))
    flat = op("Pack", [op("Prod", outer, (0,)), op("Prod", inner, (0,))])
    y = op("MatMul", op("Reshape", op("Transpose", x, (0, 1, 2)), flat), weights)
    return op("Reshape", y, op("ConcatV2", [outer, weights.shape[1:]], 0))


def test_dense_layers_lose_their_shape_arithmetic(however_small):
    first, bias, second = normal(7, 9), normal(9), normal(9, 7)

    def formula(op, x):
        hidden = op("Relu", op("BiasAdd", dense(op, x, first), bias))
        return op("AddV2", dense(op, hidden, second), x)

    tuned = Tuned(formula, [(None, None, 7)], BITS)
    assert tuned.ops == ["layer", "layer"]
    tuned.check(normal(2, 3, 7))
    tuned.check(normal(2, 0, 7))


def test_a_reshape_to_other_sizes_stays(however_small):
    weights = normal(7, 9)
    tuned = Tuned(lambda op, x: dense(op, x, weights, free=(1, 0)), [(None, None, 7)], BITS)
    assert tuned.ops.count("Reshape") == 2
    tuned.check(normal(2, 3, 7))


def test_sizes_that_broadcast_are_not_taken_for_equal(however_small):
    def formula(op, x, y):
        total = op("AddV2", x, y)
        return op("Fill", op("Pack", [size(op, total, 0), size(op, op("Exp", x), 0)]), 1.0)

    Tuned(formula, [(None,), (None,)], BITS).check(normal(1), normal(3))


def test_reading_a_size_splits_no_layer(however_small):
    weights, bias = normal(7, 9), normal(9)

    def formula(op, x):
        y = op("Relu", op("BiasAdd", op("MatMul", x, weights), bias))
        return op("Reshape", y, op("Pack", [size(op, y, 0), 3, 3]))

    tuned = Tuned(formula, [(None, 7)], BITS)
    assert tuned.ops == ["layer", "Shape", "StridedSlice", "Pack", "Reshape"]
    tuned.check(normal(2, 7))


def test_einsum_with_weights_is_a_layer(however_small):
    weights = normal(2, 3, 5)

    def formula(op, x):
        return op("Einsum", [x, weights], equation="abcd,cde->abe")

    tuned = Tuned(formula, [(None, None, 2, 3)], BITS)
    assert tuned.ops[-1] == "layer"
    assert "UnsortedSegmentProd" not in tuned.ops
    tuned.check(normal(2, 4, 2, 3))


@pytest.mark.parametrize(("taps", "stride"), [(2, 2), (3, 2), (5, 3), (3, 1)])
def test_transposed_convolutions(however_small, taps, stride):
    filters = normal(taps, taps, 3, 4)

    def formula(op, x):
        sizes = [size(op, x, 0), *(op("Mul", size(op, x, n), stride) for n in (1, 2)), 3]
        options = {"strides": (1, stride, stride, 1), "padding": "SAME"}
        return op("Conv2DBackpropInput", op("Pack", sizes), filters, x, **options)

    tuned = Tuned(formula, [(None, None, None, 4)], BITS)
    assert tuned.ops.count("layer") == stride**2
    tuned.check(normal(2, 1, 5, 4))


@pytest.mark.parametrize(
    ("depth", "taps", "stride", "padding"),
    [(None, 3, 1, "SAME"), (None, 1, 1, "SAME"), (6, 4, 2, "SAME"), (6, 3, 2, "VALID")],
)
def test_convolutions_over_volumes(however_small, depth, taps, stride, padding):
    filters = normal(taps, 2, 3, 4, 5)

    def formula(op, x):
        return op("Conv3D", x, filters, strides=(1, stride, 2, 1, 1), padding=padding)

    tuned = Tuned(formula, [(None, depth, None, 7, 4)], BITS)
    assert "layer" in tuned.ops
    tuned.check(normal(2, depth or 1, 5, 7, 4))
    tuned.check(normal(0, 6, 5, 7, 4))


def test_strides_are_hoisted_under_an_open_batch(however_small):
    first, second = normal(3, 3, 4, 4), normal(1, 1, 4, 4)

    def formula(op, x):
        y = op("Relu", op("AddV2", op("Conv2D", x, first, strides=(1,) * 4, padding="SAME"), x))
        return op("Conv2D", y, second, strides=(1, 2, 2, 1), padding="VALID")

    tuned = Tuned(formula, [(None, 7, 8, 4)], BITS)
    assert {op.result.type.shape for op in tuned.main.walk("tfbridge.layer")} == {(None, 4, 4, 4)}
    tuned.check(normal(3, 7, 8, 4))


def test_a_fusion_never_feeds_itself_through_another_op(however_small):
    def formula(op, x):
        y = op("Exp", op("Neg", x))
        return [op("Tanh", op("AddV2", y, op("ReverseV2", y, (0,)))), op("Square", y)]

    tuned = Tuned(formula, [(None, 3)], BITS)
    assert tuned.ops == ["fusion", "ReverseV2", "fusion"]
    tuned.check(normal(4, 3))


def test_a_small_model_stays_on_numpy():
    def formula(op, x):
        return op("Softmax", op("MatMul", op("Tanh", x), normal(8, 8)))

    assert Tuned(formula, [(None, 8)], BITS).ops == ["Tanh", "MatMul", "Softmax"]


def test_without_vectors_there_is_no_microkernel_op(however_small):
    tuned = Tuned(lambda op, x: op("Softmax", op("MatMul", x, normal(8, 8))), [(None, 8)], 0)
    assert tuned.ops == ["MatMul", "Softmax"]


def test_a_model_may_not_hold_these_ops(however_small):
    tuned = Tuned(lambda op, x: op("Softmax", x), [(None, 8)], BITS)
    with pytest.raises(tfbridge.Error, match="a model may not hold it"):
        refuse_microkernel_calls(tuned.module)
