"""Whole models that prepare their own inputs: Keras's layers, tables and ragged tensors."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from oracle.test_ops import assert_close, plain
from support.host import strings

import tfbridge

layers = keras.layers
SENTENCES = [
    "The café, the CAFÉ!",
    "",
    "日本語 の テキスト",
    "ΟΔΟΣ  naïve\tİz",
    "  ",
    "a b a 😀 the",
]
WORDS = ["a", "", "é", "日本", "unseen", "É"]
TEXT = strings([*SENTENCES, "never seen; Ünknown"])[:, None]
TOKENS = strings(WORDS).reshape(3, 2)
NUMBERS = np.array([[3, -1], [0, 2**40], [7, 7]])
FLOATS = np.float32([[-1.5, 0], [0.1, 1], [np.inf, 2.5]])


def adapted(layer, data):
    layer.adapt(data)
    return layer


def vectorization(**options):
    return lambda: adapted(layers.TextVectorization(**options), SENTENCES), TEXT


LAYERS = {
    "words": vectorization(),
    "padded words": vectorization(output_sequence_length=4),
    "characters": vectorization(split="character", standardize="lower"),
    "bigram counts": vectorization(ngrams=2, output_mode="count"),
    "multi-hot words": vectorization(output_mode="multi_hot", max_tokens=9, pad_to_max_tokens=True),
    "tf-idf": vectorization(output_mode="tf_idf"),
    "strings": (lambda: layers.StringLookup(vocabulary=WORDS[2:4], mask_token=""), TOKENS),
    "strings in buckets": (
        lambda: layers.StringLookup(vocabulary=["a"], num_oov_indices=3),
        TOKENS,
    ),
    "adapted strings": (
        lambda: adapted(layers.StringLookup(output_mode="count"), WORDS[:4]),
        TOKENS,
    ),
    "inverse": (lambda: layers.StringLookup(vocabulary=WORDS[2:], invert=True), NUMBERS),
    "integers": (lambda: layers.IntegerLookup(vocabulary=[7, 2**40], num_oov_indices=2), NUMBERS),
    "one-hot integers": (
        lambda: layers.IntegerLookup(vocabulary=[7], output_mode="one_hot"),
        NUMBERS[:, :1],
    ),
    "hashed strings": (lambda: layers.Hashing(1000, mask_value=""), TOKENS),
    "salted integers": (lambda: layers.Hashing(9, salt=[1, 2], output_mode="multi_hot"), NUMBERS),
    "bins": (lambda: layers.Discretization([0.0, 0.1, 2.0]), FLOATS),
    "counted bins": (lambda: layers.Discretization([0.0, 1.0], output_mode="count"), FLOATS),
}


def both_ways(tmp_path, function, example, **tracked):
    """The saved function, as TensorFlow loads it and as we do."""
    module = tf.Module()
    module.tracked = tracked
    spec = tf.TensorSpec((None, *example.shape[1:]), tf.as_dtype(example.dtype), name="x")
    module.serve = tf.function(function, input_signature=[spec])
    tf.saved_model.save(module, str(tmp_path), module.serve)
    return tf.saved_model.load(str(tmp_path)), tfbridge.load(tmp_path)


def assert_same_answers(models, *batches):
    theirs, ours = (model.signatures["serving_default"] for model in models)
    for batch in batches:
        wanted, got = theirs(x=tf.constant(batch)), ours(x=batch)
        assert got.keys() == wanted.keys()
        for name, tensor in wanted.items():
            assert_close(got[name], plain(tensor.numpy()), 1)


@pytest.mark.parametrize("name", LAYERS)
def test_keras_layer(name, tmp_path):
    make, inputs = LAYERS[name]
    layer = make()
    lookup = getattr(layer, "_lookup_layer", layer)
    tracked = {name: getattr(lookup, name, None) for name in ("lookup_table", "idf_weights")}
    models = both_ways(tmp_path, lambda x: layer(x), inputs, **tracked)
    assert_same_answers(models, inputs, inputs[1:2])


@pytest.mark.parametrize("anonymous", [False, True])
@pytest.mark.parametrize("default", [-1, [-1, -2]])
@pytest.mark.parametrize("kind", ["MutableHashTable", "DenseHashTable"])
def test_a_mutable_table_starts_from_its_checkpoint(kind, default, anonymous, tmp_path):
    default = np.array(default, np.int64)
    reserved = ["<empty>", "<deleted>"] * (kind == "DenseHashTable")
    table = getattr(tf.lookup.experimental, kind)(
        tf.string, tf.int64, default, *reserved, experimental_is_anonymous=anonymous
    )
    table.insert(["a", "é", "gone"], np.multiply.outer([10, 20, 30], default))
    table.remove(tf.constant(["gone"]))

    def count(x):
        table.insert(x[1:], table.lookup(x[1:]) + 1)
        table.remove(x[:1])
        return table.lookup(tf.constant([*WORDS, "gone"])), table.size(), tf.size(table.export()[1])

    words = strings(WORDS)
    assert_same_answers(
        both_ways(tmp_path, count, words, table=table), words[1:], words, words[::-1]
    )


@pytest.mark.parametrize(
    ("key", "value"), [((tf.string, -2), (tf.int64, -1)), ((tf.int64, 1), (tf.float32, 2))]
)
def test_a_table_from_a_text_file(key, value, tmp_path):
    (path := tmp_path / "words.txt").write_bytes("é,7,0.5\r\na,3,1e3\nb,0,-2".encode())
    initializer = tf.lookup.TextFileInitializer(
        str(path), *key, *value, delimiter=",", value_index_offset=4
    )
    table = tf.lookup.StaticHashTable(initializer, -1)
    keys = strings(["é,7,0.5", "b,0,-2", "a"]) if key[0] == tf.string else NUMBERS
    assert_same_answers(both_ways(tmp_path / "m", table.lookup, keys, table=table), keys)


def test_mapping_over_ragged_rows(tmp_path):
    def shout(x):
        spec = tf.RaggedTensorSpec([None, None], tf.string)
        rows = tf.map_fn(tf.strings.bytes_split, tf.strings.split(x), fn_output_signature=spec)
        return rows.to_tensor()

    assert_same_answers(both_ways(tmp_path, shout, TEXT[:, 0]), TEXT[:, 0])


def test_a_png_that_we_encode_holds_its_pixels(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (2, 5, 4, 3), np.uint8)
    _, model = both_ways(tmp_path, lambda x: tf.io.encode_png(x), images)
    (files,) = model.signatures["serving_default"](x=images).values()
    np.testing.assert_array_equal([tf.io.decode_png(each) for each in files], images)
