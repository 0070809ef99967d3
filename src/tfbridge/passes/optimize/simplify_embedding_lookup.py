"""A peephole for the graph that `tf.nn.embedding_lookup_sparse` builds."""

from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.ir import Operation, function_pass, i32, i64


@function_pass("tfbridge-simplify-embedding-lookup")
def simplify_embedding_lookup(function: Operation) -> None:
    """Combines rows straight from an embedding table, where its distinct rows were gathered first.

    `embedding_lookup_sparse` takes that detour only to send less between machines.
    """
    for op in function.walk(*traits.SPARSE_SEGMENT, *traits.COUNTED_SPARSE_SEGMENT):
        rows, places, *rest = op.operands
        gather, unique = rows.defined_by("tf.GatherV2"), places.defined_by("tf.Unique")
        if gather is None or unique is None or unique.results != (gather.operands[1], places):
            continue
        table, _, axis = gather.operands
        takes_rows = tf.constant_ints(axis) == [0] and not tf.attribute(gather, "batch_dims")
        if takes_rows and (ids := unique.operands[0]).type.element in (i32, i64):
            op.set_operands([table, ids, *rest])
