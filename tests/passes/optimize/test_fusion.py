import numpy as np
import pytest
from support.flow import only, run
from support.mlir import op_names

from tfbridge.dialects import tf


def dense_layer(p, **attributes):
    rows, inner, columns = p.sizes(3)
    y = p.MatMul(p.input(rows, inner), p.input(columns, inner), transpose_b=True, **attributes)
    return p.BiasAdd(y, p.Neg(p.input(columns)))


def convolution_layer(p, layout, **attributes):
    window = {"data_format": layout, "padding": "SAME", "strides": (1, 1, 2, 1)}
    y = p.Conv2D(p.input(2, 3, 4, 3), p.input(2, 2, 3, 5), **window, **attributes)
    return p.BiasAdd(y, p.input(5), data_format=layout)


@pytest.mark.parametrize("activation", ["Elu", "Relu6", "Tanh"])
def test_layers_fuse_with_their_biases_and_activations(p, activation):
    layers = [dense_layer(p, grad_a=False), *(convolution_layer(p, f) for f in ("NHWC", "NCHW"))]
    module = p.check("tf-fused-kernel-matcher", *map(getattr(p, activation), layers))
    steps = ("BiasAdd",) if activation == "Tanh" else ("BiasAdd", activation)
    fused = module.walk("tf._FusedMatMul", "tf._FusedConv2D")
    assert [op.attributes["fused_ops"] for op in fused] == [steps] * 3


def test_what_a_gpu_has_no_kernel_for_stays(p):
    layers = [dense_layer(p, device="/gpu:0"), convolution_layer(p, "NHWC", device="/gpu:0")]
    p.check_unchanged("tf-fused-kernel-matcher", *map(p.Elu, layers))


def batch_norm(p, is_training=False):
    vectors = [p.input(5) for _ in range(3)]
    variance = p.feed(np.abs(p.array(5)))
    return p.FusedBatchNormV3(p.input(2, 3, 4, 5), *vectors, variance, is_training=is_training)


def test_batch_norm_fuses_with_what_follows(p):
    alone, first, second = (batch_norm(p)[0] for _ in range(3))
    late = p.Neg(p.input(2, 3, 4, 5))
    shared = p.AddV2(late, second)
    results = [p.Relu(alone), p.Relu(p.AddV2(first, late)), p.Relu(shared), shared]
    fused = p.check("tf-gpu-op-fusion", *results).walk("tf._FusedBatchNormEx")
    forms = {(len(op.operands), tf.attribute(op, "activation_mode")) for op in fused}
    assert forms == {(5, "Relu"), (6, "Relu"), (6, "Identity")}


def test_batch_norm_stays_where_the_fused_op_would_not_do(p):
    training = batch_norm(p, is_training=True)[0]
    broadcasting = p.AddV2(batch_norm(p)[0], p.input(5))
    y, mean, *_ = batch_norm(p)
    circular = p.AddV2(y, p.Mul(p.input(2, 3, 4, 5), mean))
    p.check_unchanged("tf-gpu-op-fusion", *map(p.Relu, [training, broadcasting, circular]))


def mapped_batches(name, calls, options=""):
    handle = "tensor<!tf_type.variant>"
    return f"""
    func.func @main(%d: {handle}, %k: <f32>, %calls: <i32>, %size: <i64>, %drop: <i1>) -> {handle} {{
      %m = "tf.{name}"(%d, %k{", %calls" * calls}) {{f = @scale, output_shapes = [#tf_type.shape<>], output_types = [f32], preserve_cardinality = true{options}}} : ({handle}, <f32>{", <i32>" * calls}) -> {handle}
      %b = "tf.BatchDatasetV2"(%m, %size, %drop) {{output_shapes = [#tf_type.shape<?>], output_types = [f32]}} : ({handle}, <i64>, <i1>) -> {handle}
      return %b : {handle}
    }}
    func.func private @scale(<f32>, <f32>) -> <f32>"""


@pytest.mark.parametrize(("name", "calls"), [("MapDataset", 0), ("ParallelMapDataset", 1)])
def test_a_map_fuses_with_the_batch_after_it(name, calls):
    module = run(mapped_batches(name, calls), "tf-data-optimization")
    fused = only(module, "tf.MapAndBatchDataset")
    dataset, captured, given_calls, size, drop = fused.block.arguments
    workers = fused.operands[3]
    assert list(fused.operands) == [dataset, captured, size, workers, drop]
    assert workers.op.operands == [given_calls] if calls else tf.constant_ints(workers) == [1]
    assert fused.attributes["f"].name == "scale"
    assert fused.attributes["preserve_cardinality"]
    assert fused.attributes["output_shapes"] == (tf.ShapeAttr((None,)),)
    assert f"tf.{name}" not in op_names(module)


def test_a_map_that_must_be_synchronous_stays():
    text = mapped_batches("MapDataset", 0, ", force_synchronous = true")
    assert "tf.MapDataset" in op_names(run(text, "tf-data-optimization"))
