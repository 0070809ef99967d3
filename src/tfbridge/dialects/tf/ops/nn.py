"""Biases, normalization, softmax, losses and top-k."""

from collections.abc import Sequence

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.arguments import attribute, attribute_or
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    batched_shape,
    broadcast,
    check_operands,
    check_rank,
    checks,
    checks_ranks,
    known_size,
    merged_size,
    operand_shape,
    replaced,
    spell,
)
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import scalars, shape_of_operand
from tfbridge.dialects.tf.ops.sliding import layout_of
from tfbridge.dialects.tf.replacing import in_place_of
from tfbridge.dialects.tf.traits import family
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

shape_rule(*family("DataFormatDimMap DataFormatVecPermute LRN LRNGrad"))(shape_of_operand(0))


def _biased_shape(op: Operation) -> tuple[Shape, int]:
    """The first operand's shape, and the axis of its channels."""
    shape = batched_shape(op, 0, 2)
    is_first = attribute_or(op, "data_format", "NHWC") == "NCHW"
    return shape, 1 if is_first else len(shape or ()) - 1


@shape_rule("tf.BiasAdd", "tf.BiasAddV1")
def _bias_add_shape(op: Operation, known: Known | None = None) -> Shape:
    shape, axis = _biased_shape(op)
    (length,) = operand_shape(op, 1, 1)
    if shape is None:
        return None
    channels = merged_size(shape[axis], length, "the number of channels and the length of the bias")
    return replaced(shape, axis, channels)


@shape_rule("tf.BiasAddGrad")
def _bias_gradient_shape(op: Operation, known: Known) -> Shape:
    shape, axis = _biased_shape(op)
    return (None if shape is None else shape[axis],)


@checks("tf.BiasAdd", "tf.BiasAddGrad")
def _verify_bias(op: Operation) -> None:
    batched_shape(op, 0, 3 if attribute(op, "data_format") == "NCHW" else 2)
    if op.name == "tf.BiasAdd":
        _bias_add_shape(op)


@canonicalizer("tf.BiasAddV1")
def _upgrade_bias_add(op: Operation, b: Rewriter) -> Rewrite:
    return in_place_of(op, b, "tf.BiasAdd", op.operands, data_format="NHWC")


def _normalized_shape(op: Operation, vectors: Sequence[Value]) -> tuple[Shape, Dim]:
    layout = layout_of(op)
    x = operand_shape(op, 0, layout.rank)
    channels = x[layout.feature]
    for vector in vectors:
        (length,) = check_rank(vector.type.shape, "scale, offset, mean and variance", 1)
        channels = merged_size(channels, length, "the channels of its operands")
    return layout.arrange(x[0], layout.pick(x), channels), channels


@shape_rule(*traits.BATCH_NORM, "tf._FusedBatchNormEx")
def _batch_norm_shape(op: Operation, known: Known) -> list[Shape]:
    end = 3 if attribute(op, "is_training") else 5  # Training may come with empty statistics.
    shape, channels = _normalized_shape(op, op.operands[1:end])
    shapes: list[Shape] = [shape, *[(channels,)] * 4, None]
    return shapes[: len(op.results)]


@shape_rule(*family("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3"))
def _batch_norm_gradient_shape(op: Operation, known: Known) -> list[Shape]:
    shape, channels = _normalized_shape(op, op.operands[2:5])
    return [shape, (channels,), (channels,), (0,), (0,)]


checks_ranks("tf.FusedBatchNorm", x=4, scale=1, offset=1, mean=1, variance=1)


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
    return batched_shape(op, 0, 1)


@shape_rule("tf.SoftmaxCrossEntropyWithLogits")
def _cross_entropy_shape(op: Operation, known: Known) -> list[Shape]:
    shape = broadcast(*[type.shape for type in op.operand_types])
    if shape is not None and len(shape) != 2:
        raise Invalid(f"needs features and labels that broadcast to a matrix, not {spell(shape)}")
    shape = shape or (None, None)
    return [shape[:1], shape]


@shape_rule("tf.SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy_shape(op: Operation, known: Known) -> list[Shape]:
    rows, classes = operand_shape(op, 0, 2)
    (labels,) = operand_shape(op, 1, 1)
    batch = merged_size(rows, labels, "the batch sizes of its features and its labels")
    return [(batch,), (batch, classes)]


checks("tf.Softmax", "tf.SoftmaxCrossEntropyWithLogits", "tf.SparseSoftmaxCrossEntropyWithLogits")(
    check_operands
)


shape_rule("tf.L2Loss")(scalars)


@shape_rule("tf.TopK", "tf.TopKV2")
def _top_k_shape(op: Operation, known: Known) -> list[Shape]:
    k = attribute(op, "k") if op.name == "tf.TopK" else known_size(known, op.operands[1], "k")
    if (shape := batched_shape(op, 0, 1)) is None:
        return [None, None]
    if k is not None and shape[-1] is not None and shape[-1] < k:
        raise Invalid(f"takes the largest {k} of only {shape[-1]} values")
    return [(*shape[:-1], k)] * 2


@checks("tf.TopKV2")
def _verify_top_k(op: Operation) -> None:
    batched_shape(op, 0, 1)
    operand_shape(op, 1, 0)


@shape_rule("tf.InTopK", "tf.InTopKV2")
def _in_top_k_shape(op: Operation, known: Known) -> Shape:
    rows = operand_shape(op, 0, 2)[0]
    (targets,) = operand_shape(op, 1, 1)
    return (merged_size(rows, targets, "the batch sizes of its predictions and its targets"),)


@shape_rule("tf.NthElement")
def _nth_element_shape(op: Operation, known: Known) -> Shape:
    shape = batched_shape(op, 0, 1)
    return None if shape is None else shape[:-1]
