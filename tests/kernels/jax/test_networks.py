"""What TensorFlow's CPU kernels cannot run, and so cannot be compared with."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.ops import run_op

from tfbridge import Error

RNG = np.random.default_rng(0)
IMAGES, FILTERS = RNG.normal(size=(2, 6, 5, 4)), RNG.normal(size=(2, 3, 4, 2))


def channels_first(values):
    return values.transpose(0, 3, 1, 2)


@pytest.mark.parametrize("op", ["Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool"])
def test_channels_may_come_first(op):
    def run(x, strides, data_format):
        rest = ([FILTERS], {}) if "Conv" in op else ([], {"ksize": [n**2 for n in strides]})
        return run_op(
            op, x, *rest[0], **rest[1], strides=strides, padding="SAME", data_format=data_format
        )

    wanted = channels_first(run(IMAGES, [1, 2, 1, 1], "NHWC"))
    assert_allclose(run(channels_first(IMAGES), [1, 1, 2, 1], "NCHW"), wanted)


def test_gradients_of_a_grouped_and_dilated_convolution_are_its_transposes():
    filters = FILTERS[:, :, :2]
    window = {"strides": [1, 1, 2, 1], "padding": "SAME", "dilations": [1, 2, 1, 1]}
    y = run_op("Conv2D", IMAGES, filters, **window)
    d_images = run_op("Conv2DBackpropInput", np.int32(IMAGES.shape), filters, y, **window)
    d_filters = run_op("Conv2DBackpropFilterV2", IMAGES, filters, y, **window)
    assert_allclose([np.vdot(d_images, IMAGES), np.vdot(d_filters, filters)], np.vdot(y, y))


def test_a_gradient_of_integers_keeps_its_values():
    ones, window = np.ones((1, 1, 2, 1), np.int32), {"strides": [1] * 4, "padding": "VALID"}
    y = run_op(
        "Conv2DBackpropInput", np.int32([1, 1, 3, 1]), 3 * ones.reshape(1, 2, 1, 1), ones, **window
    )
    assert_array_equal(y.ravel(), np.int32([3, 6, 3]), strict=True)


def test_fused_steps_take_their_operands_in_turn():
    window, bias = {"strides": [1] * 4, "padding": "VALID"}, np.array([1.0, -1.0])
    y = run_op("Conv2D", IMAGES, FILTERS, **window)
    steps = {"fused_ops": ["BiasAdd", "Add", "LeakyRelu"], "leakyrelu_alpha": 0.5, "num_args": 2}
    fused = run_op("_FusedConv2D", IMAGES, FILTERS, [bias, y], [], **window, **steps)
    assert_allclose(fused, np.maximum(2 * y + bias, y + bias / 2))


def test_an_unknown_fused_step_is_refused():
    eye = np.eye(2, dtype=np.float32)
    assert_array_equal(run_op("_FusedMatMul", eye, -eye, [], fused_ops=["Relu"]), 0 * eye)
    with pytest.raises(Error, match="fused step 'Mystery'"):
        run_op("_FusedMatMul", eye, eye, [], fused_ops=["Mystery"])


def test_fused_batch_norm_adds_its_side_input_before_the_activation():
    x, (zeros, ones) = np.float32(IMAGES), np.float32([[0] * 4, [1] * 4])
    attributes = {"epsilon": 3.0, "is_training": False, "activation_mode": "Relu"}
    y, *_ = run_op("_FusedBatchNormEx", x, ones, ones, zeros, ones, [x], **attributes)
    assert_allclose(y, np.maximum(1.5 * x + 1, 0), atol=1e-6)


def test_unary_ops_compose_from_the_left():
    y = run_op("_UnaryOpsComposition", np.float32([-3, 2]), op_names=["Neg", "Relu", "Square"])
    assert y.tolist() == [9, 0]


def test_a_label_out_of_range_is_named():
    with pytest.raises(Error, match="label 4 for 3 classes"):
        run_op("SparseSoftmaxCrossEntropyWithLogits", np.zeros((2, 3)), [0, 4])


def test_a_crop_of_the_whole_image_keeps_its_last_row():
    image, box = np.ones((1, 8, 8, 1), np.float32), np.float32([[0, 0, 1, 1]])
    assert run_op("CropAndResize", image, box, np.int32([0]), np.int32([7, 7])).all()


def test_dequantize_takes_a_range_for_each_slice():
    levels, low, high = np.uint8([[0, 0], [255, 51]]), np.float32([-1, 0]), np.float32([1, 10])
    assert_allclose(run_op("Dequantize", levels, low, high, axis=1), [[-1, 0], [1, 2]], rtol=1e-6)


def test_the_second_gradient_of_a_max_pool_goes_by_the_output_that_it_is_given():
    x, gradient = np.float32([[1, 2, 3, 4], [5, 6, 7, 8]]).reshape(2, 1, 1, 4, 1)
    window = {"ksize": [1, 1, 2, 1], "strides": [1, 1, 2, 1], "padding": "VALID"}
    pooled = np.float32([1, 9]).reshape(1, 1, 2, 1)
    assert run_op("MaxPoolGradGrad", x, pooled, gradient, **window).ravel().tolist() == [5, 0]
