import numpy as np
from oracle.cases import cases
from oracle.cases.drawing import dtype_named, f32, i32, normal

CORNERS = f32([np.nan, np.inf, -np.inf, 0, 6, -1e-3, 100, -100])


@cases("Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Softplus", "Softsign")
def activations(op, rng):
    extra = {"alpha": 1.5} if op == "LeakyRelu" else {}
    yield dict(features=CORNERS, **extra)
    yield dict(features=normal(rng, (2, 0)))
    for dtype in (np.float64, np.int8 if op.startswith("Relu") else np.float16):
        yield dict(features=normal(rng, (3, 4), dtype) * dtype(3))


@cases("ReluGrad", "Relu6Grad", "LeakyReluGrad", "EluGrad", "SeluGrad")
@cases("SoftplusGrad", "SoftsignGrad")
def activation_gradients(op, rng):
    name = "outputs" if op in ("EluGrad", "SeluGrad") else "features"
    yield {"gradients": normal(rng, 8), name: CORNERS}
    yield {"gradients": normal(rng, 7), name: CORNERS}
    yield {"gradients": normal(rng, (2, 5), np.float64), name: normal(rng, (2, 5), np.float64)}


@cases("Softmax", "LogSoftmax")
def softmaxes(op, rng):
    yield dict(logits=f32([[1, -np.inf, 2], [np.inf, 0, 0], [np.nan, 1, 2], [900, 901, -900]]))
    for shape, dtype in [
        ((2, 3, 5), np.float64),
        (7, np.float16),
        ((2, 0), "float32"),
        ((), "float32"),
    ]:
        yield dict(logits=normal(rng, shape, dtype))


@cases("SoftmaxCrossEntropyWithLogits")
def cross_entropies(op, rng):
    for a, b, dtype in [
        ((3, 4), (3, 4), "float64"),
        ((3, 1), 4, "float32"),
        ((0, 4), 4, "float32"),
        (4, 4, "float32"),
    ]:
        yield dict(features=normal(rng, a, dtype), labels=rng.random(b).astype(dtype))


@cases("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropies(op, rng):
    yield dict(features=f32([[1, -np.inf, 2]]), labels=np.array([2]))
    for labels in ([0, 3], [1, 4], [-1, 0], []):
        yield dict(features=normal(rng, (len(labels), 4), "float64"), labels=i32(labels))


@cases("L2Loss")
def l2_losses(op, rng):
    for shape, dtype in [((3, 4), "float64"), (5, dtype_named("bfloat16")), (0, "float32")]:
        yield dict(t=normal(rng, shape, dtype))


@cases("BiasAdd", "BiasAddV1")
def biases(op, rng):
    for shape, dtype in [
        ((2, 5, 3), "complex64"),
        ((0, 3), "float32"),
        ((2, 3), "uint8"),
        ((3, 2), "float32"),
        (3, "float32"),
    ]:
        yield dict(value=normal(rng, shape, dtype), bias=normal(rng, 3, dtype))
    if op == "BiasAdd":
        yield dict(value=normal(rng, (2, 3, 4)), bias=normal(rng, 3), data_format="NCHW")


@cases("BiasAddGrad")
def bias_gradients(op, rng):
    for shape, dtype, layout in [((2, 3, 4), "float16", "NHWC"), ((2, 3, 4), "int32", "NCHW")]:
        yield dict(out_backprop=normal(rng, shape, dtype), data_format=layout)
    yield dict(out_backprop=normal(rng, (0, 3)))


@cases("MatMul", "SparseMatMul")
def matmuls(op, rng):
    for dtype in (
        ("complex128", "int64", "float16")
        if op == "MatMul"
        else ("float32", dtype_named("bfloat16"))
    ):
        yield dict(a=normal(rng, (4, 3), dtype), b=normal(rng, (4, 2), dtype), transpose_a=True)
    yield dict(a=normal(rng, (2, 0)), b=normal(rng, (3, 0)), transpose_b=True)
    yield dict(a=normal(rng, (2, 3)), b=normal(rng, (2, 3)))


@cases("BatchMatMul", "BatchMatMulV2", "BatchMatMulV3")
def batch_matmuls(op, rng):
    for x, y, dtype in [((2, 3, 4), (2, 5, 4), "complex64"), ((2, 1, 3, 4), (3, 2, 4), "float64")]:
        extra = {"Tout": np.dtype(dtype).name} if op.endswith("3") else {}
        yield dict(x=normal(rng, x, dtype), y=normal(rng, y, dtype), adj_y=True, **extra)
    if op.endswith("3"):
        yield dict(
            x=normal(rng, (2, 9), "int8") * 9, y=normal(rng, (9, 2), "uint8") * 9, Tout="int32"
        )


@cases("Einsum")
def einsums(op, rng):
    for equation, shapes, dtype in [
        ("b...i,...ij->j...b", [(2, 1, 3), (4, 5, 3, 2)], "float64"),
        ("iij->jiji", [(2, 2, 3)], "int32"),
        ("ab,bc->c", [(2, 0), (0, 3)], "complex64"),
        ("ab,bc->ac", [(2, 1), (3, 3)], "float32"),
        ("...a->a", [(2, 3)], "float32"),
    ]:
        yield dict(inputs=[normal(rng, shape, dtype) for shape in shapes], equation=equation)


@cases("Cross")
def cross_products(op, rng):
    for shape, dtype in [((2, 3), "float64"), (3, "int16"), ((0, 3), "float32")]:
        yield dict(a=normal(rng, shape, dtype), b=normal(rng, shape, dtype))


@cases("DataFormatDimMap")
def axis_maps(op, rng):
    yield dict(x=i32([[-4, -1], [2, 3]]))
    yield dict(x=i32([4, -5]))
    yield dict(x=np.arange(-5, 5), src_format="NDHWC", dst_format="WHDCN")
    yield dict(x=i32(1), src_format="NHWC", dst_format="NHWW")


@cases("DataFormatVecPermute")
def size_permutations(op, rng):
    for shape in (4, (4, 2), 2, 3):
        yield dict(x=normal(rng, shape, "int32"), src_format="NHWC", dst_format="WCHN")
    yield dict(x=normal(rng, (3, 2), "int64"), src_format="NDHWC", dst_format="CWHDN")


def only(count):
    """The workspaces that follow these results hold nothing that means anything."""

    def compare(ours, theirs, arguments):
        assert [each.shape for each in ours] == [each.shape for each in theirs]
        for got, wanted in list(zip(ours, theirs, strict=True))[: count(arguments)]:
            assert got.dtype == wanted.dtype
            np.testing.assert_allclose(got, wanted, atol=1e-2 if got.dtype == "float16" else 1e-4)

    return compare


@cases(
    "FusedBatchNorm",
    "FusedBatchNormV2",
    "FusedBatchNormV3",
    compare=only(lambda arguments: 5 if arguments["is_training"] and arguments["x"].size else 3),
)
def batch_norms(op, rng):
    for shape, dtype, layout, training, factor in [
        ((2, 4, 5, 3), "float32", "NHWC", True, 1.0),
        ((2, 3, 4, 1), "float32" if op == "FusedBatchNorm" else "float16", "NCHW", True, 0.25),
        ((2, 3, 2, 2), "float32", "NCHW", False, 0.5),
        ((0, 2, 2, 3), "float32", "NHWC", False, 1.0),
        ((2, 2, 2, 4), "float32", "NHWC", False, 1.0),
    ]:
        vectors = dict(
            zip(("scale", "offset", "mean", "variance"), f32(rng.random((4, 3))), strict=True)
        )
        yield dict(
            x=normal(rng, shape, dtype),
            data_format=layout,
            is_training=training,
            exponential_avg_factor=factor,
            **vectors,
        )


@cases("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3")
def batch_norm_gradients(op, rng):
    for batch, layout, training in [(2, "NCHW", True), (2, "NHWC", False), (0, "NHWC", True)]:
        x, gradient = normal(rng, (2, batch, 3, 2, 3))
        spaces = {f"reserve_space_{n}": f32(rng.random(3)) for n in range(1, 3 + op.endswith("3"))}
        scale = normal(rng, 3)
        yield dict(
            y_backprop=gradient,
            x=x,
            scale=scale,
            data_format=layout,
            is_training=training,
            **spaces,
        )


@cases("LRN", "LRNGrad")
def local_response_norms(op, rng):
    for shape, radius, beta in [((2, 2, 3, 7), 2, 0.75), ((1, 2, 1, 3), 5, 0.5), ((2, 3), 1, 1.0)]:
        names = ["input"] if op == "LRN" else ["input_grads", "input_image", "output_image"]
        operands = {name: normal(rng, shape) for name in names}
        yield dict(**operands, depth_radius=radius, bias=1.5, alpha=0.3, beta=beta)


def lstm_operands(rng, *steps):
    shapes = dict(
        x=(*steps, 2, 3), cs_prev=(2, 4), h_prev=(2, 4), w=(7, 16), wci=4, wcf=4, wco=4, b=16
    )
    return {name: normal(rng, shape) for name, shape in shapes.items()}


@cases("LSTMBlockCell")
def lstm_cells(op, rng):
    yield lstm_operands(rng)
    yield dict(lstm_operands(rng), use_peephole=True, cell_clip=0.5, forget_bias=0.3)
    yield dict(lstm_operands(rng), b=normal(rng, 12))


def same_states(ours, theirs, arguments):
    """TensorFlow leaves the gates unwritten past the length."""
    for number, (got, wanted) in enumerate(zip(ours, theirs, strict=True)):
        end = None if number in (1, 6) else arguments["seq_len_max"]
        np.testing.assert_allclose(got[:end], wanted[:end], atol=1e-5, strict=True)


@cases("BlockLSTM", "BlockLSTMV2", compare=same_states)
def block_lstms(op, rng):
    yield dict(lstm_operands(rng, 3), seq_len_max=np.int64(3))
    yield dict(lstm_operands(rng, 4), seq_len_max=np.int64(2), use_peephole=True, cell_clip=0.5)


@cases("GRUBlockCell")
def gru_cells(op, rng):
    for bias in (4, 3):
        shapes = dict(x=(2, 3), h_prev=(2, 4), w_ru=(7, 8), w_c=(7, 4), b_ru=8, b_c=bias)
        yield {name: normal(rng, shape) for name, shape in shapes.items()}


@cases("BatchNormWithGlobalNormalization")
def global_batch_norms(op, rng):
    for scales in (False, True):
        vectors = dict(zip(("m", "v", "beta", "gamma"), f32(rng.random((4, 3))), strict=True))
        x = normal(rng, (2, 2, 4, 3))
        yield dict(vectors, t=x, variance_epsilon=0.01, scale_after_normalization=scales)
