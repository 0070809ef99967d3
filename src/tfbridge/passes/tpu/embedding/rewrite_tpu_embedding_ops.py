"""Lowering of the TPU embedding ops that run inside a program."""

from tfbridge.dialects.tf.types import VariantType
from tfbridge.ir import Builder, DenseArray, Operation, Region, TensorType, function_pass, i32
from tfbridge.passes.tpu.embedding.ops import RECEIVE_ACTIVATIONS, SEND_GRADIENTS

_SIZES = "operandSegmentSizes"


@function_pass("tf-rewrite-tpu-embedding-ops")
def rewrite_tpu_embedding_ops(function: Operation) -> None:
    """Swaps the embedding receive and send ops for XLA's, which share deduplication data."""
    by_region: dict[Region | None, dict[str, Operation]] = {}
    for op in function.walk(RECEIVE_ACTIVATIONS, SEND_GRADIENTS):
        if by_region.setdefault(op.block.parent, {}).setdefault(op.name, op) is not op:
            raise op.error("may appear only once in a region")
    for region, ops in by_region.items():
        assert region is not None
        source = ops.get(RECEIVE_ACTIVATIONS) or ops[SEND_GRADIENTS]
        data = Builder.at_start(region.entry, source.location).value(
            "tf.XlaRecvTPUEmbeddingDeduplicationData",
            (),
            TensorType((), VariantType()),
            config=source.required("config", str),
        )
        for op in ops.values():
            attributes = dict(op.attributes)
            if op.name == SEND_GRADIENTS:
                attributes[_SIZES] = DenseArray([*op.required(_SIZES, tuple), 1], i32)
            op.replace_with(op.name.replace("tf.", "tf.Xla"), [*op.operands, data], attributes)
