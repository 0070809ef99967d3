"""Biases, normalization, softmax, losses and top-k."""

from collections.abc import Sequence

from tfbridge.dialects.tf.arguments import attribute, attribute_or
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    broadcast,
    check_operands,
    checks,
    known_size,
    merge_dims,
    spell,
    with_min_rank,
    with_rank,
)
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.op_defs import tf_names
from tfbridge.dialects.tf.ops.elementwise import shape_of_first
from tfbridge.dialects.tf.ops.sliding import layout_of
from tfbridge.dialects.tf.replacing import in_place_of
from tfbridge.ir import (
    Dim,
    Operation,
    Rewrite,
    Rewriter,
    Shape,
    TensorType,
    Value,
    canonicalizer,
    f32,
)

shape_rule(*tf_names("DataFormatDimMap DataFormatVecPermute LRN LRNGrad"))(shape_of_first)


def _biased_shape(op: Operation, name: str) -> tuple[Shape, int]:
    """The first operand's shape, and the axis of its channels."""
    shape = with_min_rank(op.operands[0], 2, name)
    is_first = attribute_or(op, "data_format", "NHWC") == "NCHW"
    return shape, 1 if is_first else len(shape or ()) - 1


@shape_rule("tf.BiasAdd", "tf.BiasAddV1")
def _bias_add_shape(op: Operation, known: Known | None = None) -> Shape:
    shape, axis = _biased_shape(op, "value")
    (length,) = with_rank(op.operands[1], 1, "bias")
    if shape is None:
        return None
    channels = merge_dims(shape[axis], length, "the number of channels and the length of the bias")
    return (*shape[:axis], channels, *shape[axis + 1 :])


@shape_rule("tf.BiasAddGrad")
def _bias_gradient_shape(op: Operation, known: Known) -> Shape:
    shape, axis = _biased_shape(op, "out_backprop")
    return (None if shape is None else shape[axis],)


@checks("tf.BiasAdd", "tf.BiasAddGrad")
def _verify_bias(op: Operation) -> None:
    name = "value" if op.name == "tf.BiasAdd" else "out_backprop"
    with_min_rank(op.operands[0], 3 if attribute(op, "data_format") == "NCHW" else 2, name)
    if op.name == "tf.BiasAdd":
        _bias_add_shape(op)


@canonicalizer("tf.BiasAddV1")
def _upgrade_bias_add(op: Operation, b: Rewriter) -> Rewrite:
    return in_place_of(op, b, "tf.BiasAdd", op.operands, data_format="NHWC")


def _normalized_shape(op: Operation, name: str, vectors: Sequence[Value]) -> tuple[Shape, Dim]:
    layout = layout_of(op)
    x = with_rank(op.operands[0], layout.rank, name)
    channels = x[layout.feature]
    for vector in vectors:
        (length,) = with_rank(vector, 1, "scale, offset, mean, variance")
        channels = merge_dims(channels, length, "the channels of its operands")
    return layout.arrange(x[0], layout.pick(x), channels), channels


@shape_rule(*tf_names("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 _FusedBatchNormEx"))
def _batch_norm_shape(op: Operation, known: Known) -> list[Shape]:
    end = 3 if attribute(op, "is_training") else 5  # Training may come with empty statistics.
    shape, channels = _normalized_shape(op, "x", op.operands[1:end])
    shapes: list[Shape] = [shape, *[(channels,)] * 4, None]
    return shapes[: len(op.results)]


@shape_rule(*tf_names("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3"))
def _batch_norm_gradient_shape(op: Operation, known: Known) -> list[Shape]:
    shape, channels = _normalized_shape(op, "y_backprop", op.operands[2:5])
    return [shape, (channels,), (channels,), (0,), (0,)]


@checks("tf.FusedBatchNorm")
def _verify_batch_norm(op: Operation) -> None:
    with_rank(op.operands[0], 4, "x")
    for operand, name in zip(op.operands[1:], ("scale", "offset", "mean", "variance"), strict=True):
        with_rank(operand, 1, name)


@canonicalizer("tf.FusedBatchNorm")
def _upgrade_batch_norm(op: Operation, b: Rewriter) -> Rewrite:
    types = [*op.result_types, TensorType(None, f32)]
    return b.create("tf.FusedBatchNormV3", op.operands, types, op.attributes).results[:-1]


@checks("tf.DataFormatVecPermute")
def _verify_vector_permute(op: Operation) -> None:
    shape = op.operands[0].type.shape
    rank = len(attribute(op, "src_format"))
    if shape is None:
        return
    rows_fit = bool(shape) and shape[0] in (None, rank, rank - 2)
    if not rows_fit or shape[1:] not in ((), (None,), (2,)):
        raise Invalid(
            f"needs a vector of {rank} or {rank - 2} entries, or as many pairs, not {spell(shape)}"
        )


@shape_rule("tf.Softmax", "tf.LogSoftmax")
def _softmax_shape(op: Operation, known: Known) -> Shape:
    return with_min_rank(op.operands[0], 1, "logits")


@shape_rule("tf.SoftmaxCrossEntropyWithLogits")
def _cross_entropy_shape(op: Operation, known: Known) -> list[Shape]:
    shape = broadcast(*[type.shape for type in op.operand_types])
    if shape is not None and len(shape) != 2:
        raise Invalid(f"needs features and labels that broadcast to a matrix, not {spell(shape)}")
    shape = shape or (None, None)
    return [shape[:1], shape]


@shape_rule("tf.SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy_shape(op: Operation, known: Known) -> list[Shape]:
    rows, classes = with_rank(op.operands[0], 2, "features")
    (labels,) = with_rank(op.operands[1], 1, "labels")
    batch = merge_dims(rows, labels, "the batch sizes of its features and its labels")
    return [(batch,), (batch, classes)]


checks("tf.Softmax", "tf.SoftmaxCrossEntropyWithLogits", "tf.SparseSoftmaxCrossEntropyWithLogits")(
    check_operands
)


@shape_rule("tf.L2Loss")
def _scalar_shape(op: Operation, known: Known) -> Shape:
    return ()


@shape_rule("tf.TopK", "tf.TopKV2")
def _top_k_shape(op: Operation, known: Known) -> list[Shape]:
    k = attribute(op, "k") if op.name == "tf.TopK" else known_size(op.operands[1], known, "k")
    if (shape := with_min_rank(op.operands[0], 1, "input")) is None:
        return [None, None]
    if k is not None and shape[-1] is not None and shape[-1] < k:
        raise Invalid(f"takes the largest {k} of only {shape[-1]} values")
    return [(*shape[:-1], k)] * 2


@checks("tf.TopKV2")
def _verify_top_k(op: Operation) -> None:
    with_min_rank(op.operands[0], 1, "input")
    with_rank(op.operands[1], 0, "k")


@shape_rule("tf.InTopK", "tf.InTopKV2")
def _in_top_k_shape(op: Operation, known: Known) -> Shape:
    rows = with_rank(op.operands[0], 2, "predictions")[0]
    (targets,) = with_rank(op.operands[1], 1, "targets")
    return (merge_dims(rows, targets, "the batch sizes of its predictions and its targets"),)


@shape_rule("tf.NthElement")
def _nth_element_shape(op: Operation, known: Known) -> Shape:
    shape = with_min_rank(op.operands[0], 1, "input")
    return None if shape is None else shape[:-1]
