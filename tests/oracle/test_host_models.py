"""SavedModels that need the host give TensorFlow's answers."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfbridge

TEXTS = tf.constant(["Café au lait, s'il vous plaît", "", "日本語 テキスト  привет", "the THE cat"])
ROWS = tf.constant(np.float32([[1, 2, 0, 1], [-1, 0, 1, 3]]))


@pytest.fixture
def compare(tmp_path):
    def check(function, x, *state):
        """Twice, in case the state changes."""
        module, spec = tf.Module(), tf.TensorSpec([None, *x.shape[1:]], x.dtype)
        module.state = list(state)
        serve = tf.function(lambda x: {"y": function(x)}, input_signature=[spec])
        tf.saved_model.save(module, tmp_path, signatures=serve)
        theirs, ours = tf.saved_model.load(tmp_path), tfbridge.load(tmp_path)
        for rows in (x, x[1:]):
            expected = theirs.signatures["serving_default"](rows)["y"].numpy()
            got = ours.signatures["serving_default"](rows.numpy())["y"]
            if got.dtype.kind == "f":
                np.testing.assert_allclose(got, expected, atol=1e-5, strict=True)
            else:
                np.testing.assert_array_equal(got, expected, strict=True)

    return check


def test_a_network_after_a_vocabulary(compare):
    words = keras.layers.TextVectorization()
    words.adapt(TEXTS)
    layers = [words, keras.layers.Embedding(30, 4, mask_zero=True), keras.layers.LSTM(3)]
    model = keras.Sequential([keras.Input((), dtype="string"), *layers])
    compare(model, TEXTS, model)


def test_a_mutable_table_starts_from_its_checkpoint(compare):
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    table.insert([""], tf.constant([7], tf.int64))

    def count(x):
        table.insert(x, table.lookup(x) + 1)
        return table.lookup(x)

    compare(count, TEXTS, table)


def growing_list(x, w):
    kept = tf.TensorArray(tf.float32, 0, dynamic_size=True)
    while tf.reduce_max(x) > 0.01:
        x = x @ w
        kept = kept.write(kept.size(), x)
    return kept.stack()


def growing_tensor(x, w):
    for _ in tf.range(3):
        tf.autograph.experimental.set_loop_options(
            shape_invariants=[(x, tf.TensorShape([None, 4]))]
        )
        x = tf.concat([x, x @ w], 0)
    return x


def uneven_branches(x, w):
    return tf.cond(x[0, 0] > 0, lambda: x[:1] @ w, lambda: tf.tile(x, [3, 1]))


def masked_rows(x, w):
    return tf.boolean_mask(x @ w, x[:, 0] > 0)


def mask_of_lengths(x, w):
    return tf.sequence_mask(tf.cast(x[:, 3], tf.int32))


def mapped_strings(x, w):
    def digits(row):
        return tf.strings.reduce_join(tf.as_string(row[None] @ w, precision=1))

    return tf.map_fn(digits, x, fn_output_signature=tf.string)


def training_step(x, w):
    with tf.GradientTape() as tape:
        features = tf.one_hot(tf.strings.to_hash_bucket_fast(tf.as_string(x[:, 0]), 4), 4)
        for _ in tf.range(2):
            features = tf.tanh(features @ w)
        loss = tf.reduce_sum(features**2)
    w.assign_sub(tape.gradient(loss, w))
    return loss


@pytest.mark.parametrize(
    "function",
    [
        growing_list,
        growing_tensor,
        uneven_branches,
        masked_rows,
        mask_of_lengths,
        mapped_strings,
        training_step,
    ],
)
def test_control_flow_and_shapes(compare, function):
    w = tf.Variable(np.eye(4, dtype=np.float32) / 2)
    compare(lambda x: function(x, w), ROWS, w)
