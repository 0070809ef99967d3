"""Lookup tables."""

from tfbridge.dialects.tf.arguments import all_attributes
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import scalars
from tfbridge.dialects.tf.replacing import derive
from tfbridge.dialects.tf.types import resource
from tfbridge.ir import Operation, Rewrite, Rewriter, Shape, TensorType, canonicalizer

_HAVE_V2 = ("tf.InitializeTableFromTextFile", "tf.LookupTableFind", "tf.LookupTableSize")

shape_rule(
    *("tf.HashTableV2", "tf.MutableHashTableV2", "tf.MutableHashTableOfTensorsV2"),
    *("tf.MutableDenseHashTableV2", "tf.AnonymousHashTable", "tf.AnonymousMutableHashTable"),
    *("tf.LookupTableSize", "tf.LookupTableSizeV2"),
)(scalars)


@shape_rule("tf.LookupTableFind", "tf.LookupTableFindV2")
def _find_rule(op: Operation, known: Known) -> Shape:
    """Only a plain hash table is known to map each scalar to a scalar."""
    table, keys, _ = op.operands
    is_plain = table.defined_by("tf.HashTable", "tf.HashTableV2", "tf.AnonymousHashTable")
    return keys.type.shape if is_plain else None


@canonicalizer("tf.HashTable")
def _hash_table_to_v2(op: Operation, b: Rewriter) -> Rewrite:
    users = [user for user in op.users if user.name in _HAVE_V2 and user.operands[0] is op.result]
    if not users:
        return None
    kept = all_attributes(op)
    if len(users) < op.result.use_count and not kept["shared_name"]:
        return b.decline("without a shared name, the other users would see another table")
    handle = derive(b, op, "tf.HashTableV2", (), [TensorType((), resource)], **kept).result
    for user in users:
        b.move_before(user)
        operands = [handle, *user.operands[1:]]
        new = b.create(f"{user.name}V2", operands, user.result_types, user.attributes)
        new.attributes |= all_attributes(new)
        user.replace(new.results)
    op.erase_if_unused()
    return True
