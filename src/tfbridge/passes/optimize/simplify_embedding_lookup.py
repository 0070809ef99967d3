from tfbridge.dialects import tf
from tfbridge.ir import Operation, function_pass

_COMBINERS = [
    f"tf.SparseSegment{kind}{counted}"
    for kind in ("Sum", "Mean", "SqrtN")
    for counted in ("", "WithNumSegments")
]


@function_pass("tfbridge-simplify-embedding-lookup")
def simplify_embedding_lookup(function: Operation) -> None:
    """Combines rows straight from an embedding table, where its distinct rows were gathered first.

    `embedding_lookup_sparse` takes that detour only to send less between machines.
    """
    for op in function.walk(*_COMBINERS):
        rows, places, *rest = op.operands
        gather, unique = rows.defined_by("tf.GatherV2"), places.defined_by("tf.Unique")
        if gather is None or unique is None or unique.results != (gather.operands[1], places):
            continue
        if tf.constant_ints(gather.operands[2]) == [0] and not tf.attribute(gather, "batch_dims"):
            op.set_operands([gather.operands[0], unique.operands[0], *rest])
