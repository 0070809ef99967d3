import numpy as np
import pytest
from support.flow import only
from support.mlir import assert_rejected, opt, transformed
from support.programs import count

from tfbridge.dialects.tf.attributes import GpuDeviceMetadata

TO_END = "tf-move-transposes{direction=end}"


def arranged(layout, batch, height, width, channels):
    return (
        (batch, height, width, channels) if layout == "NHWC" else (batch, channels, height, width)
    )


def batch_norm(p, x, channels, **attributes):
    vectors = [p.input(channels) for _ in range(3)]
    return p.FusedBatchNormV3(x, *vectors, p.Abs(p.input(channels)), **attributes)


def network(p, layout):
    borders = arranged(layout, (0, 0), (1, 2), (0, 1), (0, 0))
    window = {"data_format": layout, "padding": "EXPLICIT", "explicit_paddings": sum(borders, ())}
    x = p.Pad(p.input(*arranged(layout, 2, 6, 7, 3), unknown=[0]), list(borders))
    strides, dilations = arranged(layout, 1, 2, 1, 1), arranged(layout, 1, 1, 2, 1)
    x = p.Conv2D(x, p.input(2, 3, 3, 4), strides=strides, dilations=dilations, **window)
    x = p.Tanh(p.BiasAdd(x, p.input(4), data_format=layout))
    x = p.AddV2(x, batch_norm(p, x, 4, data_format=layout, is_training=False)[0])
    x = p.MaxPool(p.Relu(x), ksize=arranged(layout, 1, 3, 2, 1), strides=strides, **window)
    return p.Mean(x, [layout.index("H"), layout.index("W")])


@pytest.mark.parametrize(("source", "target"), [("NHWC", "NCHW"), ("NCHW", "NHWC")])
class TestForcedFormat:
    def test_a_network_keeps_its_results(self, p, source, target):
        module = p.check(f"tf-layout-assignment{{force-data-format={target}}}", network(p, source))
        assert {op.attributes.get("data_format") for op in module.walk()} == {target, None}

    def test_the_pipeline_leaves_one_transpose(self, p, source, target):
        module = p.check(
            f"tf-layout-optimization{{force-data-format={target}}}", network(p, source)
        )
        assert count(module, "Transpose") == 1

    def test_gradients_keep_their_results(self, p, source, target):
        shape, weights = arranged(source, 2, 6, 7, 3), p.input(2, 3, 3, 4)
        x, dy = p.input(*shape), p.input(*arranged(source, 2, 3, 7, 4))
        window = {"data_format": source, "padding": "SAME", "strides": arranged(source, 1, 2, 1, 1)}
        saved = batch_norm(p, x, 3, data_format=source)[3:]
        p.check(
            f"tf-layout-assignment{{force-data-format={target}}}",
            p.Conv2DBackpropInput(list(shape), weights, dy, **window),
            p.Conv2DBackpropFilter(x, [2, 3, 3, 4], dy, **window),
            *p.FusedBatchNormGradV3(p.input(*shape), x, p.input(3), *saved, data_format=source)[:3],
        )


def test_a_bias_of_another_rank_stays(p):
    y = p.BiasAdd(p.input(2, 3, 4), p.input(4))
    p.check_unchanged("tf-layout-assignment{force-data-format=NCHW}", y)


@pytest.mark.parametrize(
    ("generations", "dtype", "size", "device", "best"),
    [
        ([8], np.float16, 2, "", "NHWC"),
        ([8, 6], np.float16, 2, "", "NCHW"),
        ([8], np.float32, 2, "/device:GPU:0", "NCHW"),
        ([8], np.float32, 1, "", "NHWC"),
        ([8], np.float64, 2, "", "NHWC"),
        ([8], np.float32, 2, "/device:CPU:0", "NHWC"),
        ([], np.float32, 2, "", "NHWC"),
    ],
)
def test_the_devices_choose_the_format(p, generations, dtype, size, device, best):
    gpus = {f"/device:GPU:{n}": GpuDeviceMetadata(major, 0) for n, major in enumerate(generations)}
    p.module.attributes["tf.devices"] = gpus
    x, weights = p.input(1, 4, 4, 3, dtype=dtype), p.input(size, size, 3, 2, dtype=dtype)
    window = {"data_format": "NHWC", "padding": "SAME", "strides": (1, 1, 1, 1)}
    module = transformed(
        p.text(p.Conv2D(x, weights, device=device, **window)), "tf-layout-assignment"
    )
    assert only(module, "tf.Conv2D").attributes["data_format"] == best


def test_gpu_metadata_takes_its_parts_in_either_order():
    text = "module attributes {{tf.gpu = #tf_type.gpu_device_metadata<{}>}} {{}}".format
    assert "<cc_major = 8, cc_minor = 6>" in opt(text("cc_minor = 6, cc_major = 8"))
    assert_rejected(text("cc_major = 6, cc_major = 8"), "needs both")


@pytest.mark.parametrize(
    ("pipeline", "words"),
    [
        ("tf-layout-assignment{force-data-format=HWC}", "takes NHWC or NCHW"),
        ("tf-layout-optimization{force-data-format=HWC}", "takes NHWC or NCHW"),
        ("tf-move-transposes{direction=up}", "takes begin or end"),
    ],
)
def test_bad_options_are_refused(p, pipeline, words):
    assert_rejected(p.text(), words, pipeline)


@pytest.mark.parametrize("direction", ["begin", "end"])
@pytest.mark.parametrize("order", [[1, 2, 0], [0, 2, 1]])
def test_transposes_move_through_random_graphs(p, direction, order):
    values = [p.Transpose(p.Tanh(p.input(3, 3, 3)), order)]
    values.append(p.Relu(values[0]))
    for _ in range(20):
        x, y = (values[n] for n in p.random.integers(-min(len(values), 4), 0, 2))
        match p.random.integers(4):
            case 0:
                values.append(p.AddV2(x, y))
            case 1:
                values.append(p.Pad(p.Mean(x, [1], keep_dims=True), [[0, 0], [2, 0], [0, 0]]))
            case 2:
                values.append(p.Tanh(x))
            case _:
                values.append(p.Transpose(x, order))
    p.check(f"tf-move-transposes{{direction={direction}}}", *values[-4:])


@pytest.mark.parametrize("keep_dims", [False, True])
def test_a_mean_keeps_the_order_of_the_other_axes(p, keep_dims):
    x = p.input(*p.sizes(4))
    means = [
        p.Mean(p.Transpose(x, [3, 0, 2, 1]), axes, keep_dims=keep_dims)
        for axes in ([1], [-1, 0], [0, 1, 2, 3])
    ]
    assert all(op.operands[0].op is None for op in p.check(TO_END, *means).walk("tf.Mean"))


def test_a_transpose_stays_after_a_sum_of_different_ranks(p):
    y = p.Transpose(p.AddV2(p.input(3, 3), p.input(3)), [1, 0])
    p.check_unchanged("tf-move-transposes", y)
