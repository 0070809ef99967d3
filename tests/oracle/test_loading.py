"""Models whose restore graph or init op does real work load as in TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.saved_model import registration

import tfbridge
from tfbridge import cli

v1, lookup = tf.compat.v1, tf.lookup.experimental


def traced(function, *specs):
    named = [tf.TensorSpec(*spec, name=f"x{n}") for n, spec in enumerate(specs)]
    return tf.function(lambda *xs: {"y": function(*xs)}, autograph=False).get_concrete_function(
        *named
    )


def saved_again(folder):
    loaded = tf.saved_model.load(str(folder))
    tf.saved_model.save(loaded, f"{folder}-again", dict(loaded.signatures))
    return f"{folder}-again"


class Stacked(tf.Module):
    def __init__(self, value):
        self.v = tf.Variable(value, name="stacked")


def save_stack(trackables, file_prefix):
    stack = tf.stack([each.v * 2 for each in trackables.values()])
    tf.raw_ops.SaveV2(
        prefix=file_prefix, tensor_names=["stack"], shape_and_slices=[""], tensors=[stack]
    )
    return file_prefix


def restore_stack(trackables, merged_prefix):
    (stack,) = tf.raw_ops.RestoreV2(
        prefix=merged_prefix, tensor_names=["stack"], shape_and_slices=[""], dtypes=[tf.float32]
    )
    for number, each in enumerate(trackables.values()):
        each.v.assign(stack[number] / 2)


registration.register_checkpoint_saver(
    name="Stack",
    predicate=lambda x: isinstance(x, Stacked),
    save_fn=save_stack,
    restore_fn=restore_stack,
)


def test_a_registered_saver(tmp_path):
    root = tf.Module()
    root.a, root.b, root.c = Stacked([1.0, 2.0]), Stacked([3.0, 4.0]), tf.Variable(10.0)
    tf.saved_model.save(root, str(tmp_path / "m"), traced(lambda: root.a.v * root.b.v + root.c))
    model = tfbridge.load(tmp_path / "m")
    assert model.signatures["serving_default"]()["y"].tolist() == [13, 18]
    model.variables.update({name: value + 1 for name, value in model.variables.items()})
    model.variables.save(tmp_path / "state")
    (model := tfbridge.load(tmp_path / "m")).variables.restore(tmp_path / "state")
    assert model.signatures["serving_default"]()["y"].tolist() == [19, 26]
    tf.train.Checkpoint(root).read(str(tmp_path / "state"))
    assert (root.a.v * root.b.v + root.c).numpy().tolist() == [19, 26]
    assert cli.main(["export", str(tmp_path / "m"), "-o", str(tmp_path / "out")]) == 0
    exported = tf.saved_model.load(str(tmp_path / "out"))
    assert exported.signatures["serving_default"]()["y"].numpy().tolist() == [13, 18]


WORDS = np.array([b"word %d" % n for n in range(40)], object)
NUMBERS = np.random.default_rng(0).integers(-(2**40), 2**40, (40, 2))
TABLES = {
    "plain": (lambda: lookup.MutableHashTable(tf.string, tf.int64, -1), WORDS),
    "anonymous": (
        lambda: lookup.MutableHashTable(tf.string, tf.int64, -1, experimental_is_anonymous=True),
        WORDS,
    ),
    "dense words": (lambda: lookup.DenseHashTable(tf.string, tf.int64, -1, "", "$", 8), WORDS),
    "dense numbers": (
        lambda: lookup.DenseHashTable(tf.int64, tf.int64, -1, 0, 1, 8),
        NUMBERS[:, 0],
    ),
    "dense pairs": (
        lambda: lookup.DenseHashTable(tf.int64, tf.int64, -1, [0, 0], [1, 1], 8),
        NUMBERS,
    ),
}


@pytest.mark.parametrize("again", [False, True])
@pytest.mark.parametrize("kind", TABLES)
def test_mutable_tables_cross_both_ways(tmp_path, kind, again):
    (make, keys), root, values = TABLES[kind], tf.Module(), np.arange(40)
    root.table, root.other = make(), make()
    root.table.insert(keys[:3], values[:3])
    root.other.insert(keys[:1], values[9:10])
    spec = (None, *keys.shape[1:]), tf.as_dtype(keys.dtype)
    signatures = {
        "get": traced(root.table.lookup, spec),
        "other": traced(root.other.lookup, spec),
        "put": traced(
            lambda k, v: (root.table.insert(k, v), root.table.size())[1], spec, ([None], tf.int64)
        ),
    }
    tf.saved_model.save(root, str(folder := tmp_path / "m"), signatures)
    folder = saved_again(folder) if again else str(folder)
    assert cli.main(["export", folder, "-o", str(tmp_path / "out")]) == 0
    exported = tf.saved_model.load(str(tmp_path / "out"))
    exported.signatures["put"](x0=tf.constant(keys[3:4]), x1=tf.constant(values[3:4]))
    found = exported.signatures["get"](x0=tf.constant(keys[:5]))["y"]
    assert found.numpy().tolist() == [0, 1, 2, 3, -1]
    model = tfbridge.load(folder)
    assert model.signatures["get"](keys[:4])["y"].tolist() == [0, 1, 2, -1]
    assert model.signatures["other"](keys[:2])["y"].tolist() == [9, -1]
    model.signatures["put"](x0=keys, x1=values)
    model.variables.save(tmp_path / "state")
    tf.train.Checkpoint(root).read(str(tmp_path / "state"))
    assert root.table.lookup(tf.constant(keys)).numpy().tolist() == values.tolist()


def test_a_saved_model_with_no_init_op_and_a_reshaping_saver(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        v = v1.Variable([[1.0, 2.0]], name="v")
        local = v1.Variable(5.0, collections=[v1.GraphKeys.LOCAL_VARIABLES])
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [3.0]), -1.0)
        word = v1.placeholder(tf.string, [])
        signature = v1.saved_model.predict_signature_def(
            {"w": word}, {"y": v * local + table.lookup(word)}
        )
        session.run(v.initializer)
        builder = v1.saved_model.Builder(str(tmp_path / "m"))
        builder.add_meta_graph_and_variables(
            session, ["serve"], {"f": signature}, saver=v1.train.Saver(reshape=True, sharded=True)
        )
        builder.save()
    theirs = tf.saved_model.load(str(tmp_path / "m"))
    wanted = theirs.signatures["f"](w=tf.constant("a"))["y"].numpy().tolist()
    model = tfbridge.load(tmp_path / "m")
    assert model.signatures["f"](w="a")["y"].tolist() == wanted == [[8, 13]]
    model.variables["v"] = [[3, 4]]
    model.variables.save(tmp_path / "state")
    assert tf.train.load_variable(str(tmp_path / "state"), "v").tolist() == [[3, 4]]


def test_a_model_with_no_signatures_is_not_exported(tmp_path, capsys):
    tf.saved_model.save(tf.train.Checkpoint(v=tf.Variable(1.0)), str(tmp_path / "m"))
    assert cli.main(["export", str(tmp_path / "m"), "-o", str(tmp_path / "out")])
    assert "no signatures" in capsys.readouterr().err
