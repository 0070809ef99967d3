"""What `tfbridge-tune-general` makes of graphs with open shapes."""

import numpy as np
import pytest
from support import general
from support.general import Tuned
from support.tuning import normal

import tfbridge
from tfbridge import ir
from tfbridge.dialects.stablehlo.custom_calls import refuse_microkernel_calls

pytestmark = general.needs_microkernels
BITS = general.NATIVE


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


@pytest.mark.parametrize(
    ("depth", "taps", "stride", "padding"),
    [(None, 3, 1, "SAME"), (None, 1, 1, "SAME"), (6, 4, 2, "SAME"), (6, 3, 2, "VALID")],
)
def test_convolutions_over_volumes(however_small, depth, taps, stride, padding):
    filters = normal(taps, 2, 3, 4, 5)

    def formula(op, x):
        return op("Conv3D", x, filters, strides=(1, stride, 2, 1, 1), padding=padding)

    tuned = Tuned(formula, [(None, depth, None, 7, 4)], BITS)
    assert tuned.ops == ["layer"]
    tuned.check(normal(2, depth or 1, 5, 7, 4))
    tuned.check(normal(0, 6, 5, 7, 4))


def test_a_bias_and_an_activation_pass_a_reshape(however_small):
    weights, bias = normal(1, 5, 3, 4), normal(4)

    def formula(op, x):
        y = op("Conv2D", op("ExpandDims", x, 1), weights, strides=(1,) * 4, padding="SAME")
        y = op("BiasAdd", op("Squeeze", y, squeeze_dims=(1,)), bias)
        return op("Mul", y, op("Sigmoid", y))

    tuned = Tuned(formula, [(None, None, 3)], BITS)
    assert tuned.ops == ["ExpandDims", "layer", "Squeeze"]
    tuned.check(normal(2, 9, 3))


def test_a_bias_stays_behind_a_reshape_that_changes_the_channels(however_small):
    weights, bias = normal(3, 8), normal(4)

    def formula(op, x):
        return op("BiasAdd", op("Reshape", op("MatMul", x, weights), (-1, 2, 4)), bias)

    Tuned(formula, [(None, 3)], BITS).check(normal(5, 3))


def test_channels_go_last_once_for_a_whole_network(however_small):
    first, second, upwards, bias = (
        normal(3, 2, 3, 4),
        normal(3, 3, 8, 1),
        normal(2, 2, 5, 8),
        normal(4),
    )
    statistics = [abs(normal(4)) + 1 for _ in range(4)]
    options = {"data_format": "NCHW", "padding": "SAME", "strides": (1, 1, 2, 1)}

    def formula(op, x):
        y = op("BiasAdd", op("Conv2D", x, first, **options), bias, data_format="NCHW")
        y = op("FusedBatchNormV3", y, *statistics, is_training=False, data_format="NCHW")[0]
        y = op("ConcatV2", [y, op("Mul", op("Relu", y), bias.reshape(4, 1, 1))], 1)
        y = op("Pad", y, ((0, 0), (0, 0), (1, 0), (0, 2)))
        y = op(
            "MaxPool",
            op("DepthwiseConv2dNative", y, second, **options),
            ksize=(1, 1, 2, 3),
            **options,
        )
        return [
            op("Mean", y, (2, 3)),
            op("Max", y, (1,)),
            op("Conv2DBackpropInput", (2, 5, 4, 9), upwards, y, **options),
        ]

    tuned = Tuned(formula, [(2, 3, 11, 7)], BITS)
    assert (tuned.ops.count("Transpose"), tuned.ops.count("layer")) == (2, 3)
    tuned.check(normal(2, 3, 11, 7), rtol=1e-4)


@pytest.mark.parametrize(("element", "rounding"), [(ir.f16, 2e-3), (ir.bf16, 2e-2)])
def test_sixteen_bit_layers_are_widened_and_still_round(however_small, element, rounding):
    filters, bias = (normal(*shape).astype(element.dtype) for shape in [(2, 2, 3, 4), (4,)])

    def formula(op, x):
        y = op("Conv2D", op("Cast", x, DstT=element), filters, strides=(1,) * 4, padding="SAME")
        y = op("Relu", op("BiasAdd", y, bias))
        return [y, op("Cast", op("Tanh", y), DstT=ir.f32)]

    tuned = Tuned(formula, [(None, None, None, 3)], BITS)
    assert tuned.ops == ["fusion", "layer", "fusion", "Cast"]
    tuned.check(x := normal(2, 5, 6, 3), rtol=rounding, atol=rounding)
    widened = tuned(x)[1]
    np.testing.assert_array_equal(widened.astype(element.dtype).astype(np.float32), widened)


@pytest.mark.parametrize("element", [ir.f16, ir.bf16])
def test_rounding_is_that_of_a_cast(however_small, element):
    def formula(op, x):
        return op("Cast", op("Cast", x, DstT=element), DstT=ir.f32)

    tuned = Tuned(formula, [(None,)], BITS)
    assert tuned.ops == ["fusion"]
    ties = np.arange(0x33000000, 0x7F800000, 0x1000 * 97, np.uint32).view(np.float32)
    x = np.concatenate([ties, -ties, normal(99), np.float32([np.nan, np.inf, -np.inf, 3.4e38, 0])])
    tuned.check(x, rtol=0, atol=0)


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


@pytest.mark.parametrize("crops_it", [True, False])
def test_a_dilated_convolution_needs_no_batch_of_phases(however_small, crops_it):
    filters = normal(1, 3, 4, 5)

    def formula(op, x):
        extra = op("FloorMod", op("Neg", size(op, x, 1)), 3)
        edges = op("Reshape", op("Pack", [3, op("AddV2", extra, 3)]), (1, 2))
        y = op("ExpandDims", op("SpaceToBatchND", x, (3,), edges), -3)
        y = op("Conv2D", y, filters, strides=(1,) * 4, padding="VALID")
        crops = op("Reshape", op("Pack", [0, extra] if crops_it else [extra, 0]), (1, 2))
        return op("BatchToSpaceND", op("Squeeze", y, squeeze_dims=(-3,)), (3,), crops)

    tuned = Tuned(formula, [(None, None, 4)], BITS)
    assert (tuned.ops == ["ExpandDims", "layer", "Squeeze"]) == crops_it
    for length in (1, 6, 7, 8):
        tuned.check(normal(2, length, 4))


def test_a_dilated_convolution_of_known_sizes(however_small):
    filters = normal(3, 2, 4, 1)

    def formula(op, x):
        y = op("SpaceToBatchND", x, (2, 3), ((2, 3), (1, 3)))
        y = op("DepthwiseConv2dNative", y, filters, strides=(1,) * 4, padding="VALID")
        return op("BatchToSpaceND", y, (2, 3), ((0, 1), (1, 1)))

    tuned = Tuned(formula, [(None, 7, 8, 4)], BITS)
    assert tuned.ops == ["layer"]
    tuned.check(normal(2, 7, 8, 4))


def test_a_bias_for_each_head_joins_its_layer(however_small):
    weights, bias = normal(5, 2, 3), normal(2, 3)

    def formula(op, x):
        return op("AddV2", op("Einsum", [x, weights], equation="abc,cde->abde"), bias)

    tuned = Tuned(formula, [(None, None, 5)], BITS)
    assert not {"fusion", "AddV2"} & set(tuned.ops)
    tuned.check(normal(2, 4, 5))


def test_an_op_that_does_not_broadcast_stays_behind_a_reshape(however_small):
    def formula(op, x, other):
        return op("AddN", [op("Reshape", op("Exp", x), (8,)), other])

    Tuned(formula, [(1, 1, 1, 8), (8,)], BITS).check(normal(1, 1, 1, 8), normal(8))
