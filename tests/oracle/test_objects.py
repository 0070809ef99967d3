"""Saved objects answer as `tf.saved_model.load` has them, and `model.save` reloads there."""

import collections
import pickle
import shutil

import jax
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tensorflow.core.protobuf import saved_model_pb2

import tfbridge
from tfbridge import cli

Spec, v1 = tf.TensorSpec, tf.compat.v1
Pair = collections.namedtuple("Pair", "second first")
X = np.float32([[1, -2, 3], [0.5, 4, -1]])
WORDS = np.array([b"b", b"zz", b"a"], object)


class Masked(tf.experimental.ExtensionType):
    __name__ = "tests.Masked"
    values: tf.Tensor
    mask: tf.Tensor


def traced(function, *calls):
    made = tf.function(function, autograph=False)
    for call in calls:
        made.get_concrete_function(*call.args, **call.keywords)
    return made


class Call:
    def __init__(self, *args, **keywords):
        self.args, self.keywords = args, keywords

    def __call__(self, function, convert=lambda x: x):
        args, keywords = tf.nest.map_structure(convert, (self.args, self.keywords))
        return function(*args, **keywords)


def everything(folder, is_anonymous=True):
    (folder / "words.txt").write_text("a\nb\n")
    m, floats, ints, texts = (
        tf.Module(),
        Spec([None]),
        Spec([None], tf.int32),
        Spec([None], tf.string),
    )
    m.layers = [tf.Module(), 3, {"w": tf.Variable(2.0), "a.b": (tf.Variable(5.0), None)}]
    m.layers[0].v, m.layers[0].parent = tf.Variable([1.0, 2.0], trainable=False), m
    m.layers[0].__call__ = traced(lambda x: x * m.layers[0].v, Call(floats))
    m.count, constant = tf.Variable(0, trainable=False), tf.constant([10.0, 20.0])
    m.file = tf.saved_model.Asset(str(folder / "words.txt"))
    index = tf.lookup.TextFileIndex
    lines = tf.lookup.TextFileInitializer(
        m.file, tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )
    m.vocabulary = tf.lookup.StaticVocabularyTable(lines, 3)
    pairs = tf.lookup.KeyValueTensorInitializer(["a", "b"], [7, 8])
    m.anonymous = tf.lookup.StaticHashTable(pairs, -1, experimental_is_anonymous=is_anonymous)
    mutable = tf.lookup.experimental.MutableHashTable
    m.seen = mutable(tf.string, tf.int32, 0)
    m.unnamed = mutable(tf.string, tf.int32, 0, experimental_is_anonymous=True)
    m.scratch = mutable(tf.string, tf.int32, 0, checkpoint=False)
    m.seen.insert(["a"], [4])
    m.unnamed.insert(["b"], [6])
    tables = m.vocabulary, m.anonymous, m.seen, m.unnamed, m.scratch
    m.look = traced(lambda words: [each.lookup(words) for each in tables], Call(texts))

    def remember(words):
        for table in tables[2:]:
            table.insert(words, tf.strings.length(words))
        m.count.assign_add(1)

    m.remember = traced(remember, Call(texts))
    m.read = traced(lambda: tf.io.read_file(m.file), Call())
    m.captures = traced(lambda: constant * m.layers[2]["w"] + m.layers[2]["a.b"][0], Call())
    m.by_dtype = traced(lambda x: x + x, Call(ints), Call(floats), Call(texts), Call(Spec([2, 2])))
    m.by_value = traced(
        lambda x, mode="plain", *, times=2, axes=None: x * times + len(mode) + len(axes or ()),
        Call(floats),
        Call(floats, "long one"),
        Call(floats, times=Spec([])),
        Call(floats, times=3),
        Call(floats, axes=[0, 1]),
    )
    m.variadic = traced(
        lambda first, *rest, **named: (
            first - sum(rest) * 2 + named.get("z", 0) * named.get("a/b", 3)
        ),
        Call(floats),
        Call(floats, floats, floats),
        Call(floats, z=floats, **{"a/b": floats}),
    )
    m.keyword_order = traced(
        lambda b, a, *, d, c: b - 2 * a + 3 * d - 4 * c, Call(floats, floats, d=floats, c=floats)
    )
    m.defaults = tf.function(lambda x, gain=2.5: x * gain, input_signature=[floats, Spec([])])
    m.containers = traced(
        lambda x: (x[0] - x[1], None, {"n": isinstance(x, list)}, Pair(x[0], [x[1]]), 3),
        Call([floats, floats]),
        Call((floats, floats)),
    )
    m.pair = traced(lambda p: p.second - p.first, Call(Pair(floats, floats)))
    m.cast = traced(
        lambda x, dtype: tf.cast(x, dtype), Call(floats, tf.int32), Call(floats, tf.float64)
    )
    m.same = traced(lambda x: (x, x), Call(Spec(None)))
    m.deep = traced(
        lambda r: r * 2, Call(tf.RaggedTensorSpec([None, None, None, 2], tf.float32, 2, tf.int32))
    )
    m.split = traced(lambda text: tf.strings.split(text), Call(texts))
    m.sparse = traced(lambda s: tf.sparse.transpose(s), Call(tf.SparseTensorSpec([None, 3])))
    m.masked = traced(lambda x: Masked(x + 1, x > 0), Call(floats))
    m.unmask = traced(
        lambda x: tf.where(x.mask, x.values, 0), Call(Masked.Spec(floats, Spec([None], tf.bool)))
    )
    m.slices = traced(lambda x: tf.IndexedSlices(x, tf.range(2)), Call(floats))
    m.concrete = tf.function(lambda x, n: x * n).get_concrete_function(
        Spec([None], name="given"), 3
    )
    m.on_variable = traced(lambda v: v + 1, Call(m.count))
    m.never = tf.function(lambda x: x)
    return m


@pytest.fixture(scope="module", params=["saved", "saved again"])
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")
    root = everything(folder, is_anonymous=request.param == "saved")
    tf.saved_model.save(root, str(folder / "saved"), signatures={})
    if request.param == "saved again":
        again = tf.saved_model.load(str(folder / "saved"))
        tf.saved_model.save(again, str(folder / "saved again"), signatures={})
    return folder / request.param


@pytest.fixture(scope="module")
def both(folder):
    return tfbridge.load(folder).root, tf.saved_model.load(str(folder))


def plain(value):
    """Of either side's results, with the kinds of container and the dtypes."""
    if isinstance(value, (tfbridge.Ragged, tf.RaggedTensor)):
        return "ragged", plain(value.values), plain(value.row_splits)
    if isinstance(value, (tfbridge.Sparse, tf.SparseTensor)):
        return "sparse", *map(plain, (value.indices, value.values, value.dense_shape))
    if isinstance(value, dict):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return isinstance(value, list), getattr(value, "_fields", ()), list(map(plain, value))
    if value is None:
        return None
    array = np.asarray(value, object if value.dtype in (object, tf.string) else None)
    return str(array.dtype), array.tolist()


A, B = np.float32([1, 2]), np.float32([10, 30])
CALLS = [
    ("look", Call(WORDS)),
    ("look", Call(["a", "b"])),
    ("read", Call()),
    ("captures", Call()),
    *[
        ("by_dtype", Call(x))
        for x in (A, np.int32([1]), [1, 2], [3.0, 4.0], ["a"], np.eye(2, dtype="f"))
    ],
    ("by_value", Call(A)),
    ("by_value", Call(x=A, mode="long one")),
    ("by_value", Call(A, "plain", times=3)),
    ("by_value", Call(A, times=7)),
    ("by_value", Call(A, times=np.array(3, "f"))),
    ("by_value", Call(A, axes=[0, 1])),
    ("variadic", Call(A)),
    ("variadic", Call(A, B, B)),
    ("variadic", Call(A, **{"a/b": A, "z": B})),
    ("keyword_order", Call(c=A, a=B, d=A * 7, b=B * 5)),
    ("defaults", Call(A)),
    ("defaults", Call([1, 2], gain=4)),
    ("containers", Call([A, B])),
    ("containers", Call((A, B))),
    ("pair", Call(Pair(A, B))),
    ("same", Call(X)),
    ("split", Call(["a b", "", "c"])),
    ("concrete", Call(x=A, n=3)),
]


def test_calls(both):
    ours, theirs = both
    for name, call in CALLS:
        assert plain(call(getattr(ours, name))) == plain(call(getattr(theirs, name))), name
    for call in (Call(tf.constant(A)), Call(given=tf.constant(A))):  # TensorFlow takes no array.
        assert plain(call(ours.concrete, np.asarray)) == plain(call(theirs.concrete))


def test_calls_that_fit_no_trace(both):
    ours, theirs = both
    for name, call in [
        ("by_dtype", Call(X)),
        ("by_dtype", Call(np.array([True]))),
        ("by_value", Call(A, "other")),
        ("by_value", Call(A, axes=[0])),
        ("by_value", Call(A, unknown=1)),
        ("by_value", Call()),
        ("variadic", Call(A, B)),
        ("concrete", Call(A, 4)),
        ("never", Call(A)),
    ]:
        with pytest.raises((TypeError, ValueError, tf.errors.InvalidArgumentError)):
            call(getattr(theirs, name))
        with pytest.raises(tfbridge.Error):
            call(getattr(ours, name))
    with pytest.raises(tfbridge.Unsupported, match="no NumPy value"):
        ours.on_variable(ours.count)


def test_composites(both):
    ours, theirs = both
    rows = [[[[1, 2]], []], [], [[[3, 4], [5, 6]]]]
    ragged = tf.ragged.constant(rows, tf.float32, ragged_rank=2, row_splits_dtype=tf.int32)
    assert plain(ours.deep(rows)) == plain(theirs.deep(ragged))
    assert plain(ours.deep(ours.deep(rows))) == plain(theirs.deep(ragged * 2))
    assert ours.deep([[], [[]]]).to_list() == [[], [[]]]
    parts = [[0, 2], [1, 0]], A, [2, 3]
    assert plain(ours.sparse(tfbridge.Sparse(*parts))) == plain(
        theirs.sparse(tf.SparseTensor(*parts))
    )
    masked = ours.masked(A - 1)
    assert plain(masked.mask) == plain(theirs.masked(A - 1).mask)
    assert plain(ours.unmask(masked)) == plain(theirs.unmask(theirs.masked(A - 1)))
    assert plain(ours.slices(A).indices) == plain(theirs.slices(A).indices)
    assert plain(ours.cast(A, np.float64)) == plain(theirs.cast(A, tf.float64))


def test_attributes(both):
    ours, theirs = both
    assert {*vars(ours)} <= {*vars(theirs)}
    assert len(ours.layers) == len(theirs.layers)
    assert ours.layers[1] is theirs.layers[1] is None
    assert ours.layers[0].parent is ours
    assert plain(ours.layers[0](A)) == plain(theirs.layers[0](A))
    for pick in (lambda m: m.layers[0].v, lambda m: m.layers[2]["a.b"][0], lambda m: m.count):
        assert plain(pick(ours).numpy()) == plain(pick(theirs).numpy())
        assert pick(ours).trainable == pick(theirs).trainable
    assert str(ours.file.asset_path).encode() == theirs.file.asset_path.numpy()


def test_state_is_shared_and_saved(folder, tmp_path):
    shutil.copytree(folder, tmp_path / "first")
    model, theirs = tfbridge.load(tmp_path / "first"), tf.saved_model.load(str(folder))
    shutil.rmtree(tmp_path / "first")
    for root in (model.root, theirs):
        assert root.remember(WORDS[:2]) is None
        root.layers[2]["w"].assign(9.0)
    assert plain(model.root.look(WORDS)) == plain(theirs.look(WORDS))
    assert plain(pickle.loads(pickle.dumps(model.root.look))(WORDS)) == plain(theirs.look(WORDS))
    model.save(tmp_path / "tuned")
    tf.saved_model.save(theirs, str(tmp_path / "wanted"), signatures={})
    wanted = tf.saved_model.load(str(tmp_path / "wanted"))
    for root in (
        tf.saved_model.load(str(tmp_path / "tuned")),
        tfbridge.load(tmp_path / "tuned").root,
    ):
        assert plain(root.look(WORDS)) == plain(wanted.look(WORDS))
        assert plain(root.captures()) == plain(wanted.captures())
        assert root.count.numpy() == 1
    graphs = [(each / "saved_model.pb").read_bytes() for each in (folder, tmp_path / "tuned")]
    before, after = map(saved_model_pb2.SavedModel.FromString, graphs)
    assert before == after


def network(library, freezes=True):
    library.utils.set_random_seed(0)
    layers = library.layers
    stack = [layers.Dense(4, name="frozen"), layers.BatchNormalization(), layers.Dense(2)]
    model = library.Sequential([library.Input((3,), name="x"), *stack])
    stack[0].trainable = not freezes
    model(X)
    return model


def keras_2(path):
    model = network(tf_keras)
    model.compile(tf_keras.optimizers.legacy.Adam(), "mse")
    model.train_on_batch(X, X[:, :2])
    model.save(path)
    return model, lambda root: root


def keras_3_exported(path):
    (model := network(keras)).export(path, verbose=False)
    return model, lambda root: root.serve


def keras_3_in_a_module(path):
    root = tf.Module()
    root.model = model = network(keras, freezes=False)  # A plain module does not record it.
    root.__call__ = tf.function(lambda x: model(x), input_signature=[Spec([None, 3])])
    tf.saved_model.save(root, path, signatures={})
    return model, lambda root: root


@pytest.mark.parametrize("write", [keras_2, keras_3_exported, keras_3_in_a_module])
def test_fine_tuning_ends_in_tensorflow(write, tmp_path):
    original, pick = write(str(tmp_path / "m"))
    model = tfbridge.load(tmp_path / "m")
    np.testing.assert_allclose(pick(model.root)(X), original(X), rtol=1e-5)
    function, params = pick(model.root).as_jax()
    trained = {name: params[name] for name in model.variables.trainable}
    gradients = jax.grad(lambda p: (function(params | p, X) ** 2).sum())(trained)
    model.variables.update({name: trained[name] - 0.01 * gradients[name] for name in trained})
    model.save(tmp_path / "m")

    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(original(X) ** 2)
    variables = original.trainable_variables
    for variable, gradient in zip(variables, tape.gradient(loss, variables), strict=True):
        variable.assign_sub(0.01 * gradient)
    reloaded = tf.saved_model.load(str(tmp_path / "m"))
    for root in (reloaded, tfbridge.load(tmp_path / "m").root):
        np.testing.assert_allclose(pick(root)(X), original(X), rtol=1e-4)
    if write is keras_2:
        np.testing.assert_allclose(
            tf_keras.models.load_model(tmp_path / "m")(X), original(X), rtol=1e-4
        )


def test_training_mode_moves_the_statistics(tmp_path):
    keras_2(str(tmp_path))
    model, theirs = tfbridge.load(tmp_path), tf.saved_model.load(str(tmp_path))
    function, params = model.root.as_jax(updates=True)
    result, updates = jax.jit(lambda p, x: function(p, x, training=True))(params, X)
    expected = theirs(X, training=True)
    for got in (result, model(X, True)):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-6)
    for mine, other in zip(model.root.variables, theirs.variables, strict=True):
        np.testing.assert_allclose(mine, other, rtol=1e-5)
        np.testing.assert_allclose((params | updates)[mine.name], other, rtol=1e-5)
    with pytest.raises(tfbridge.InvalidInput, match="updates=True"):
        model.root.as_jax()[0](params, X, training=True)
    layer = "layer_with_weights-0"
    np.testing.assert_allclose(getattr(model.root, layer)(X), getattr(theirs, layer)(X), rtol=1e-5)


def test_composites_in_a_signature(tmp_path):
    root, specs = tf.Module(), [tf.RaggedTensorSpec([None, None]), tf.SparseTensorSpec([None, 2])]
    root.f = tf.function(lambda rows, s: {"y": rows + 1, "t": s}, input_signature=specs)
    tf.saved_model.save(root, str(tmp_path), root.f)
    parts = [[0, 1]], [5.0], [3, 2]
    expected = root.f(tf.RaggedTensor.from_row_splits(A, [0, 0, 2]), tf.SparseTensor(*parts))
    signature = tfbridge.load(tmp_path).signatures["serving_default"]
    assert plain(signature(rows=tfbridge.Ragged(A, [0, 0, 2]), s=tfbridge.Sparse(*parts))) == plain(
        expected
    )


def test_a_hub_module_of_tensorflow_1(tmp_path):
    """It has no saver, its embeddings are partitioned, and its inference graph has no tags."""
    proto = saved_model_pb2.SavedModel(saved_model_schema_version=1)
    (tmp_path / "m/variables").mkdir(parents=True)
    for tags, gain in ((["train"], 100.0), ([], 1.0)):
        with tf.Graph().as_default(), v1.Session() as session:
            table = v1.get_variable("embeddings", [5, 2], partitioner=v1.fixed_size_partitioner(2))
            bias = v1.get_variable("bias", initializer=3.0, trainable=False)
            x = v1.placeholder(tf.int32, [None])
            y = tf.gather(tf.convert_to_tensor(table), x) * gain + bias
            graph = proto.meta_graphs.add()
            graph.CopyFrom(v1.train.export_meta_graph())
            graph.meta_info_def.tags.extend(tags)
            for name in ("default", "other"):
                signature = v1.saved_model.predict_signature_def({"x": x}, {"default": y})
                graph.signature_def[name].CopyFrom(signature)
            session.run(v1.global_variables_initializer())
            prefix = str(tmp_path / "m/variables/variables")
            v1.train.Saver().save(session, prefix, write_meta_graph=False, write_state=False)
    (tmp_path / "m/saved_model.pb").write_bytes(proto.SerializeToString())
    (tmp_path / "m/tfhub_module.pb").write_bytes(b"\x08\x03")

    def theirs(path):
        signature = tf.saved_model.load(str(path), tags=[]).signatures["default"]
        return plain(signature(x=tf.constant([4, 0])))

    model = tfbridge.load(tmp_path / "m")
    assert plain(model.entry_point()([4, 0])) == theirs(tmp_path / "m")
    assert model.variables.trainable == ("embeddings/part_0", "embeddings/part_1")
    model.variables["embeddings/part_1"] += 1
    model.save(tmp_path / "tuned")
    assert (
        plain(model.entry_point()([4, 0])) == theirs(tmp_path / "tuned") != theirs(tmp_path / "m")
    )
    assert (tmp_path / "tuned/tfhub_module.pb").read_bytes() == b"\x08\x03"


def test_a_function_is_exported_by_name(tmp_path):
    tf.saved_model.save(everything(tmp_path), str(tmp_path / "m"), signatures={})
    arguments = ["export", str(tmp_path / "m"), "--function", "look", "-o", str(tmp_path / "out")]
    assert cli.main(arguments) == 0
    loaded, original = (tf.saved_model.load(str(tmp_path / name)) for name in ("out", "m"))
    got = loaded.signatures["look"](words=tf.constant(WORDS))
    assert plain([got[f"output_{n}"] for n in range(5)]) == plain(original.look(WORDS))
