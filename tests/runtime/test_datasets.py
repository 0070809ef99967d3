"""`tf.data` pipelines that a call builds and uses up."""

import numpy as np
import pytest
from support.graph_defs import Graph

import tfbridge
from tfbridge.compiler.running import run_passes
from tfbridge.dialects import tf
from tfbridge.formats.importing import Entry, Feed, import_graph_def
from tfbridge.ir import to_text

pytestmark = pytest.mark.usefixtures("each_tier")

I64 = np.int64
NUMBERS = I64([3, 1, 4, 1, 5, 9, 2, 6])


class Pipeline:
    """A chain of stages, which starts from the slices of the input `x`."""

    def __init__(self):
        self.g = Graph()
        self.x = self.g.placeholder("x", I64, (None,))
        self.dataset = self.g.op("TensorSliceDataset", [self.x], output_shapes=[()])

    def then(self, op_type, *operands, shape=(), **attributes):
        """Integers become constants."""
        staged = [self.g.constant(I64(each)) if type(each) is int else each for each in operands]
        described = {"output_types": [I64], "output_shapes": [shape]}
        self.dataset = self.g.op(op_type, self.dataset, *staged, **described, **attributes)
        return self

    def function(self, op_type, *constants):
        f = self.g.function(op_type.lower(), n=I64)
        return f.returns(f.op(op_type, "n", *[f.constant(I64(each)) for each in constants]))

    def batch(self, size):
        return self.then("BatchDatasetV2", size, self.g.constant(False), shape=(None,))

    def single(self):
        return self.then("DatasetToSingleElement", shape=(None,)).dataset

    def run(self, load, *outputs):
        self.g.signature({"x": self.x}, {f"y{n}": each for n, each in enumerate(outputs)})
        results = load(self.g).signatures["serving_default"](x=NUMBERS)
        return [results[f"y{n}"].tolist() for n in range(len(outputs))]

    def elements(self, load):
        return self.run(load, self.batch(99).single())[0]


def test_an_endless_dataset_runs_only_as_far_as_it_is_taken(load):
    p = Pipeline().then("RepeatDataset", -1)
    p.then("FilterDataset", [], predicate=p.function("Greater", 3))
    p.then("MapDataset", [], f=p.function("Square")).then("SkipDataset", 1).then("TakeDataset", 5)
    assert p.elements(load) == [25, 81, 36, 16, 25]


def test_a_map_and_a_batch_fused_by_our_pass_still_run(load):
    p = Pipeline()
    y = p.then("MapDataset", [], f=p.function("Neg")).batch(3).then("TakeDataset", 1).single()
    module = import_graph_def(p.g.proto, Entry([Feed("x", None)], [y]))
    run_passes(module, "tfbridge-structure, tf-data-optimization")
    text = to_text(module)
    assert "tf.MapAndBatchDataset" in text
    (got,) = load(text)(NUMBERS).values()
    assert got.tolist() == [-3, -1, -4]


def test_an_iterator_sees_a_variable_as_it_is_at_each_step(load):
    p = Pipeline()
    g, described = p.g, {"output_types": [I64], "output_shapes": [()]}
    scale = g.variable("scale", I64(1))
    f = g.function("scaled", n=I64, scale=tf.ResourceType(()))
    f.returns(f.op("Mul", "n", f.op("ReadVariableOp", "scale", dtype=I64)))
    iterator = g.op("AnonymousIteratorV3", **described)
    made = g.op("MakeIterator", p.then("MapDataset", [scale], f=f).dataset, iterator)
    first = g.op("IteratorGetNext", iterator, after=[made], **described)
    row = g.op("ExpandDims", p.x, g.constant(0))
    product = g.op("MatMul", row, row, transpose_b=True)  # It is worth a cluster.
    written = g.op("AssignVariableOp", scale, g.op("Squeeze", product), after=[first])
    second = g.op("IteratorGetNext", iterator, after=[written], **described)
    assert p.run(load, first, second) == [3, NUMBERS @ NUMBERS]


def test_a_shuffle_is_a_new_permutation_for_each_pass(load):
    p = Pipeline().then("ShuffleDataset", 8, 1, 2).then("RepeatDataset", 2)
    first, second = np.reshape(p.elements(load), (2, -1)).tolist()
    assert sorted(first) == sorted(second) == sorted(NUMBERS)
    assert first != second


def test_a_cache_in_memory_repeats_its_first_pass(load):
    p = Pipeline().then("ShuffleDataset", 8, 1, 2)
    elements = p.then("CacheDataset", p.g.constant("")).then("RepeatDataset", 2).elements(load)
    assert elements[:8] == elements[8:]


def test_a_cache_in_a_file_is_refused(load, tmp_path):
    p = Pipeline()
    p.then("CacheDataset", p.g.constant(str(tmp_path / "kept")))
    with pytest.raises(tfbridge.Unsupported, match="writes files, which a model may not do"):
        p.elements(load)
    assert not list(tmp_path.glob("kept*"))


def test_batches_are_cut_anew(load):
    p = Pipeline().batch(3)
    p.then("RebatchDatasetV2", p.g.constant(I64([1, 4])), p.g.constant(False), shape=(None,))
    assert p.run(load, p.then("SkipDataset", 1).then("TakeDataset", 1).single()) == [[1, 4, 1, 5]]


def test_a_sparse_batch_holds_every_element(load):
    p = Pipeline().batch(5)
    described = {"output_types": [tf.VariantType(())], "output_shapes": [(3,)]}
    sizes = p.g.constant(I64(2)), p.g.constant(I64([-1]))
    batches = p.g.op("DenseToSparseBatchDataset", p.dataset, *sizes, **described)
    parts = p.g.op(
        "DeserializeSparse", p.g.op("DatasetToSingleElement", batches, **described), dtype=I64
    )
    indices, values, shape = p.run(load, *parts)
    assert (indices[4:6], values, shape) == ([[0, 4], [1, 0]], NUMBERS.tolist(), [2, 5])


def test_no_kernel_is_recommended_for_a_stage(load):
    with pytest.raises(tfbridge.Unsupported, match="save the model without it") as caught:
        Pipeline().then("IgnoreErrorsDataset").elements(load)
    assert "tfbridge.kernel" not in str(caught.value)


def test_a_fault_names_the_stage_that_has_it(load):
    p = Pipeline().batch(3).then("BatchDataset", 3, name="uneven", shape=(None, None))
    with pytest.raises(tfbridge.Error, match=r"uneven.*cannot batch the shapes \[3\] and \[2\]"):
        p.run(load, p.single())
