"""Datasets, iterators and optionals."""

from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import scalars, stated_shapes
from tfbridge.ir import Operation

_DATASETS = """
    Batch Cache Concatenate Filter Finalize FlatMap Generator Interleave Map MapAndBatch Model
    Options ParallelBatch ParallelMap Prefetch Range Repeat Scan Shard Shuffle Skip Take TakeWhile
    Tensor TensorSlice TextLine TFRecord Unbatch Window Zip
"""
_DATASETS_V2 = "Batch Cache Optimize PaddedBatch ParallelMap Shuffle ShuffleAndRepeat TFRecord"

shape_rule(
    *(f"tf.{name}Dataset" for name in _DATASETS.split()),
    *(f"tf.{name}DatasetV2" for name in _DATASETS_V2.split()),
    *("tf.ShuffleDatasetV3", "tf.ParallelInterleaveDatasetV4", "tf.DatasetCardinality"),
    *("tf.Iterator", "tf.IteratorV2", "tf.OneShotIterator", "tf.AnonymousIterator"),
    *("tf.AnonymousIteratorV2", "tf.AnonymousIteratorV3", "tf.IteratorToStringHandle"),
    *("tf.IteratorFromStringHandle", "tf.IteratorFromStringHandleV2"),
    *("tf.IteratorGetNextAsOptional", "tf.OptionalNone", "tf.OptionalFromValue"),
    "tf.OptionalHasValue",
)(scalars)


@shape_rule("tf.IteratorGetNext", "tf.IteratorGetNextSync", "tf.OptionalGetValue")
@shape_rule("tf.DatasetToSingleElement", "tf.ReduceDataset")
def _components_rule(op: Operation, known: Known) -> list[Inferred]:
    return stated_shapes(op, "output_shapes")
