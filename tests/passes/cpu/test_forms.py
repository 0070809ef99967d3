"""The tuned forms give the results of the plain ones, and are really chosen."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.graph_defs import Graph
from support.ops import run_op
from support.tuning import load, lowered, normal, run, weight

import tfbridge
from tfbridge.kernels.xla_options import compiler_options


@settings(max_examples=15)
@given(
    depthwise=st.booleans(),
    taps=st.tuples(st.integers(1, 3), st.integers(1, 3)),
    stride=st.integers(1, 2),
    dilation=st.integers(1, 2),
    multiplier=st.integers(1, 2),
    padding=st.sampled_from(["SAME", "VALID", "EXPLICIT"]),
)
def test_convolutions_keep_their_results(
    tmp_path_factory, depthwise, taps, stride, dilation, multiplier, padding
):
    name = "DepthwiseConv2dNative" if depthwise else "Conv2D"
    x, filters = normal(2, 7, 6, 3), normal(*(taps if depthwise else (1, 1)), 3, multiplier)
    options = {
        "strides": [1, stride, stride, 1],
        "dilations": [1, dilation, 1, 1],
        "padding": padding,
        "explicit_paddings": [0, 0, 1, 2, 0, 1, 0, 0] if padding == "EXPLICIT" else [],
    }
    g = Graph()
    y = g.op(name, g.placeholder("x"), weight(g, filters), **options)
    got, ops = run(g, y, x, tmp_path_factory.mktemp("model"))
    np.testing.assert_allclose(got, run_op(name, x, filters, **options), atol=1e-5)
    assert "convolution" not in ops


def test_other_platforms_keep_the_plain_forms(tmp_path):
    g = Graph()
    y = g.op(
        "Conv2D", g.placeholder("x"), weight(g, normal(1, 1, 3, 2)), strides=[1] * 4, padding="SAME"
    )
    assert "convolution" in run(g, y, normal(1, 4, 4, 3), tmp_path, tune_for="gpu")[1]


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("data_format", ["NHWC", "NCHW"])
def test_batch_norm_goes_into_the_weights(tmp_path, fused, data_format):
    x, filters, bias = normal(2, 4, 4, 4), normal(3, 3, 4, 4), normal(4)
    scale, offset, mean, variance = statistics = np.abs(normal(4, 4)) + 0.5
    shape = (4,) if data_format == "NHWC" else (4, 1, 1)
    options = {"strides": [1] * 4, "padding": "SAME", "data_format": data_format}
    g = Graph()
    y = g.op("Conv2D", g.placeholder("x"), weight(g, filters), **options)
    y = g.op("BiasAdd", y, weight(g, bias), data_format=data_format)
    if fused:
        reads = [weight(g, each) for each in statistics]
        y = g.op(
            "FusedBatchNormV3", y, *reads, is_training=False, epsilon=0.1, data_format=data_format
        )[0]
    else:
        s, o, m, v = (weight(g, each.reshape(shape)) for each in statistics)
        factor = g.op("Mul", g.op("Rsqrt", g.op("AddV2", v, g.constant(0.1))), s)
        y = g.op("AddV2", g.op("Mul", g.op("Sub", y, m), factor), o)
    got, ops = run(g, y, x, tmp_path)
    centred = run_op("Conv2D", x, filters, **options) + (bias - mean).reshape(shape)
    expected = centred * (scale / np.sqrt(variance + 0.1)).reshape(shape) + offset.reshape(shape)
    np.testing.assert_allclose(got, expected, atol=1e-4)
    assert not {"rsqrt", "subtract"} & set(ops)
    assert (ops.count("multiply"), ops.count("add")) == (1, 2)


@pytest.mark.parametrize(("scale_shape", "folds"), [((3,), True), ((), True), ((3, 1), False)])
def test_only_a_scale_along_the_outputs_folds(tmp_path, scale_shape, folds):
    x, w, scale = normal(3, 3), normal(3, 3), normal(*scale_shape)
    g = Graph()
    product = g.op("MatMul", g.placeholder("x"), weight(g, w), transpose_b=True)
    got, ops = run(g, g.op("Mul", g.constant(scale), product), x, tmp_path)
    np.testing.assert_allclose(got, x @ w.T * scale, atol=1e-5)
    assert ("multiply" not in ops) == folds


def test_reshapes_and_transposes_cancel(tmp_path):
    g, x = Graph(), normal(2, 3, 4)
    y = g.placeholder("x")
    for order in ([1, 2, 0], [2, 0, 1]):
        y = g.op("Transpose", y, g.constant(order))
    y = g.op(
        "Squeeze", g.op("Transpose", g.op("ExpandDims", y, g.constant(0)), g.constant([1, 0, 2, 3]))
    )
    got, ops = run(g, g.op("Neg", y), x, tmp_path)
    np.testing.assert_array_equal(got, -x)
    assert ops == ["func", "negate", "return"]


@pytest.mark.parametrize("ellipsis", [False, True])
def test_an_index_that_is_an_input_needs_no_program_of_its_own(tmp_path, ellipsis):
    g, x = Graph(), normal(2, 3)
    i, zero = g.placeholder("i", np.int32, ()), g.constant(0)
    begin, end = (g.op("Pack", [zero, each]) for each in (i, g.op("AddV2", i, g.constant(1))))
    masks = {"ellipsis_mask": 1} if ellipsis else {"begin_mask": 1, "end_mask": 1}
    g.op(
        "StridedSlice",
        g.placeholder("x"),
        begin,
        end,
        g.constant([1, 1]),
        name="y",
        shrink_axis_mask=2,
        **masks,
    )
    column = tfbridge.load(g.write(tmp_path / "g.pb"), host_fallback=False).prune(["x", "i"], ["y"])
    for index in (0, 2, -1):
        np.testing.assert_array_equal(column(x, index)[0], x[:, index])
    assert not any(argument.is_static for argument in column.function.compiled.interface.arguments)
    with pytest.raises(tfbridge.Error, match="index 3"):
        column(x, 3)


def test_products_of_one_input_become_one(tmp_path):
    g, x, weights = Graph(), normal(3, 4), [normal(4, 2), normal(4, 5), normal(4, 1)]
    given = g.placeholder("x")
    parts = [g.op("Tanh", g.op("MatMul", given, weight(g, each))) for each in weights]
    got, ops = run(g, g.op("ConcatV2", parts[::-1], g.constant(1)), x, tmp_path)
    np.testing.assert_allclose(got, np.tanh(x @ np.hstack(weights[::-1])), atol=1e-5)
    assert ops.count("dot_general") == 1


def test_transposed_weights_are_stored_so(tmp_path):
    g, x, w = Graph(), normal(3, 4), normal(5, 4)
    y = g.op("MatMul", g.placeholder("x"), weight(g, w), transpose_b=True)
    signature = load(g, y, tmp_path)
    np.testing.assert_allclose(signature(x=x)["y"], x @ w.T, atol=1e-5)
    tuned, plain = (lowered(signature, x, platform) for platform in ("cpu", ""))
    assert next(tuned.walk("stablehlo.dot_general")).operands[1].type.shape == (4, 5)
    assert [any(compiler_options(each, "cpu").values()) for each in (tuned, plain)] == [False, True]


def test_a_tied_embedding_is_used_as_it_lies(tmp_path):
    g, x, table = Graph(), normal(2, 3, 64), normal(1, 1 << 14, 64)
    y = g.op("BatchMatMulV2", g.placeholder("x"), weight(g, table), adj_y=True)
    got, ops = run(g, y, x, tmp_path)
    np.testing.assert_allclose(got, x @ table[0].T, atol=1e-4)
    assert ops.count("optimization_barrier") == 2


def test_an_einsums_weights_are_rearranged_ahead_of_the_call(tmp_path):
    g, x, w = Graph(), normal(2, 3, 4), normal(5, 4, 6)
    y = g.op("Einsum", [g.placeholder("x"), weight(g, w)], equation="btd,hdk->bthk")
    got, ops = run(g, y, x, tmp_path)
    np.testing.assert_allclose(got, np.einsum("btd,hdk->bthk", x, w), atol=1e-5)
    assert ops == ["func", "reshape", "dot_general", "reshape", "return"]


@pytest.mark.parametrize("multiplier", [1, 2])
def test_a_group_for_each_channel_is_depthwise(tmp_path, multiplier):
    g, x, filters = Graph(), normal(2, 5, 4, 3), normal(3, 2, 1, 3 * multiplier)
    options = {"strides": [1, 2, 1, 1], "padding": "SAME"}
    y = g.op("Conv2D", g.placeholder("x"), weight(g, filters), **options)
    got, ops = run(g, y, x, tmp_path)
    np.testing.assert_allclose(got, run_op("Conv2D", x, filters, **options), atol=1e-5)
    assert "convolution" not in ops


@pytest.mark.parametrize("name", ["MaxPool", "AvgPool"])
@pytest.mark.parametrize("padding", ["SAME", "VALID"])
def test_small_pools_keep_their_results(tmp_path, name, padding):
    g, x = Graph(), normal(2, 6, 5, 3)
    x[0, 0, 0], x[1, :3] = np.nan, -np.inf
    options = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1], "padding": padding}
    got, ops = run(g, g.op(name, g.placeholder("x"), **options), x, tmp_path)
    np.testing.assert_allclose(got, run_op(name, x, **options), atol=1e-6)
    assert "reduce_window" not in ops


@settings(max_examples=15)
@given(
    size=st.tuples(st.integers(5, 8), st.integers(5, 8)),
    taps=st.tuples(st.integers(3, 5), st.integers(2, 3)),
    strides=st.tuples(st.integers(1, 3), st.integers(1, 2)),
    padding=st.sampled_from(["SAME", "VALID", "EXPLICIT"]),
)
def test_transposed_convolutions_multiply_no_zeros(tmp_path_factory, size, taps, strides, padding):
    shape, filters = np.int32([2, *size, 3]), normal(*taps, 3, 2)
    options = {
        "strides": [1, *strides, 1],
        "padding": padding,
        "explicit_paddings": [0, 0, 5, 0, 1, 3, 0, 0] if padding == "EXPLICIT" else [],
    }
    x = normal(*run_op("Conv2D", normal(*shape), filters, **options).shape)
    g = Graph()
    operands = g.constant(shape), weight(g, filters), g.placeholder("x")
    signature = load(
        g, g.op("Conv2DBackpropInput", *operands, **options), tmp_path_factory.mktemp("m")
    )
    # Its transpose is the convolution, whose matrix is what that makes of unit images.
    units = np.eye(shape[1:].prod(), dtype="f").reshape(-1, *shape[1:])
    matrix = run_op("Conv2D", units, filters, **options)
    expected = np.einsum("nyxc,uyxc->nu", x, matrix).reshape(shape)
    np.testing.assert_allclose(signature(x=x)["y"], expected, atol=1e-5)
    assert not any("lhs_dilation" in op.attributes for op in lowered(signature, x).walk())


@pytest.mark.parametrize("size", [7, 8])
@pytest.mark.parametrize("second_stride", [2, 1])
def test_pixels_that_every_reader_skips_are_not_computed(tmp_path, size, second_stride):
    x, bias, wide, narrow = normal(2, size, 6, 3), normal(3), normal(3, 3, 3, 3), normal(1, 1, 3, 3)

    def block(op, x, held):
        def convolve(image, filters, stride=1):
            return op(
                "Conv2D", image, held(filters), strides=[1, stride, stride, 1], padding="SAME"
            )

        inner = op("Relu", op("BiasAdd", convolve(x, wide), held(bias)))
        y = op("Relu", op("AddV2", convolve(inner, narrow), x))
        other = op(
            "Sum", convolve(y, -narrow, second_stride), held(np.int32([1, 2])), keep_dims=True
        )
        return op("Mul", convolve(y, narrow, 2), other)

    g = Graph()
    y = block(g.op, g.placeholder("x"), lambda a: g.constant(a) if a.dtype == "i" else weight(g, a))
    signature = load(g, y, tmp_path)
    np.testing.assert_allclose(signature(x=x)["y"], block(run_op, x, np.asarray), rtol=1e-4)
    (convolution,) = lowered(signature, x).walk("stablehlo.convolution")
    assert convolution.result.type.dims[1:3] == ((4, 3) if second_stride == 2 else (size, 6))
