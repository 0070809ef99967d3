"""Fusion of the stages of a `tf.data` pipeline."""

from tfbridge.dialects import tf
from tfbridge.dialects.tf.replacing import in_place_of
from tfbridge.ir import (
    Operation,
    Rewrite,
    Rewriter,
    apply_patterns,
    function_pass,
    i64,
    pattern_set,
)

_patterns = pattern_set()


@function_pass("tf-data-optimization")
def data_optimization(function: Operation) -> None:
    """Merges a dataset's map, parallel or not, and the batch after it into MapAndBatchDataset."""
    apply_patterns(function, _patterns, top_down=False)


@_patterns("tf.BatchDatasetV2")
def _map_and_batch(op: Operation, b: Rewriter) -> Rewrite:
    mapped, batch_size, drop_remainder = op.operands
    if (mapping := mapped.defined_by("tf.MapDataset", "tf.ParallelMapDataset")) is None:
        return None
    if mapping.attributes.get("force_synchronous"):
        return b.decline("the fused dataset works ahead, on threads of its own")
    if mapping.name == "tf.MapDataset":
        inputs, calls = list(mapping.operands), tf.constant(b, 1, i64)
    else:
        *inputs, narrow = mapping.operands
        calls = b.value("tf.Cast", [narrow], narrow.type.with_element(i64), Truncate=False)
    settings = {name: tf.attribute(op, name) for name in ("output_shapes", "output_types")}
    for name in ("f", "metadata", "preserve_cardinality"):
        settings[name] = tf.attribute(mapping, name)
    operands = [*inputs, batch_size, calls, drop_remainder]
    return in_place_of(op, b, "tf.MapAndBatchDataset", operands, **settings)
