"""Files cross between TensorFlow and us, in both directions."""

import numpy as np
import pytest
from support.graph_defs import linear_model

from tfbridge.formats import protos
from tfbridge.formats.checkpoint import Checkpoint, record_of, write_checkpoint
from tfbridge.formats.exporting import export_graph_def
from tfbridge.formats.importing import Entry, Feed, import_graph_def
from tfbridge.formats.stored_model import open_model

tf = pytest.importorskip("tensorflow")
v1 = tf.compat.v1


def test_tensorflow_reads_our_checkpoint(tmp_path):
    values = {f"v{n}": np.full(n % 5, n, np.float16) for n in range(600)}
    values["words"] = np.array([b"a", b"", b"z" * 300], object)
    write_checkpoint(tmp_path / "c", [(key, record_of(array)) for key, array in values.items()])
    reader = tf.train.load_checkpoint(str(tmp_path / "c"))
    for key, array in values.items():
        np.testing.assert_array_equal(reader.get_tensor(key), array, strict=True)


def test_partitioned_variables_of_a_sharded_saver(tmp_path):
    whole = np.arange(40_000, dtype=np.float32).reshape(20_000, 2)
    with tf.Graph().as_default(), v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as s:
        parts = v1.get_variable(
            "v",
            initializer=tf.constant(whole),
            partitioner=v1.fixed_size_partitioner(3),
        )
        with tf.device("/cpu:1"):
            v1.Variable(["a", "bc"], name="words")
        s.run(v1.global_variables_initializer())
        saver = v1.train.Saver(sharded=True)
        prefix = saver.save(s, str(tmp_path / "m"))
        assert (tmp_path / "m.data-00001-of-00002").exists()
        np.testing.assert_array_equal(Checkpoint(prefix).read("v"), whole)
        model = open_model(prefix)
        assert model.variables["words"].read().tolist() == [b"a", b"bc"]
        middle = model.variables["v/part_1"].read()
        np.testing.assert_array_equal(middle, whole[6667:13334])
        model.write_checkpoint(tmp_path / "new", {"v/part_1": -middle}, {})
        saver.restore(s, str(tmp_path / "new"))
        whole[6667:13334] *= -1
        np.testing.assert_array_equal(s.run(parts.as_tensor()), whole)


def test_objects_restore_from_our_checkpoint(tmp_path):
    saved = tf.Module()
    saved.first, saved.second = tf.Variable([1.0], name="same"), tf.Variable([2.0], name="same")
    saved.table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    saved.table.insert(["a"], tf.constant([5], tf.int64))
    tf.saved_model.save(saved, str(tmp_path / "m"))
    model = open_model(tmp_path / "m")
    assert list(model.read_tables().values()) == [([b"a"], [5])]
    model.write_checkpoint(
        tmp_path / "new", {n: v.read() * 10 for n, v in model.variables.items()}, {}
    )
    tf.train.Checkpoint(saved).read(str(tmp_path / "new")).assert_consumed()
    assert (saved.first.numpy(), saved.second.numpy()) == ([10], [20])


def test_a_text_saved_model_with_an_asset(tmp_path):
    (tmp_path / "words.txt").write_text("a\n")
    with tf.Graph().as_default(), v1.Session() as session:
        path = tf.constant(str(tmp_path / "words.txt"), name="path")
        builder = v1.saved_model.Builder(str(tmp_path / "m"))
        builder.add_meta_graph_and_variables(
            session, ["serve"], assets_collection=[path], main_op=tf.no_op("setup")
        )
        builder.save(as_text=True)
    model = open_model(tmp_path / "m")
    assert (model.assets["path:0"].read_text(), model.initializers) == ("a\n", ["setup"])


def test_tensorflow_loads_a_model_of_our_making(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        g = linear_model()
        g.meta_graph.saver_def.MergeFrom(
            protos.SaverDef(
                filename_tensor_name="save/Const:0", save_tensor_name="save/Const:0", version="V2"
            )
        )
        for node in g.proto.node:
            if node.op == "RestoreV2":
                node.input[0] = "save/Const"
        v1.saved_model.load(session, ["serve"], str(g.save(tmp_path)))
        assert session.run("y:0", {"x:0": [[1, 1]]}).tolist() == [[14, 26]]


def test_tensorflow_runs_an_exported_graph():
    @tf.function
    def doubled_until_large(x):
        while tf.reduce_sum(x) < 20:
            x = tf.cond(x[0] > 2, lambda x=x: x * 2, lambda x=x: x + 1)
        return tf.split(x, 2)[1]

    traced = doubled_until_large.get_concrete_function(tf.TensorSpec([2], name="x"))
    graph = protos.GraphDef.FromString(traced.graph.as_graph_def().SerializeToString())
    module = import_graph_def(graph, Entry([Feed("x", (2,))], ["Identity"]))
    data = export_graph_def(module, main_as="placeholders").SerializeToString()
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(v1.GraphDef.FromString(data), name="")
        assert session.run("Identity:0", {"x:0": [1, 2]}) == [16]
