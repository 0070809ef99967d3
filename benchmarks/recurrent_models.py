"""Saves recurrent models in the zoo's form, with random weights. It needs TensorFlow and tf-keras.

TF_USE_LEGACY_KERAS=1 python benchmarks/recurrent_models.py OUT
"""

import sys
from pathlib import Path

import keras
import tensorflow as tf
import tf_keras
from architectures import record, save
from keras import layers

v1 = tf.compat.v1


def stacked_gru(folder):
    """Wide cells that apply the reset gate first."""
    x = features = keras.Input((None, 40))
    for _ in range(2):
        x = layers.GRU(256, reset_after=False, return_sequences=True)(x)
    save(folder, keras.Model(features, layers.Dense(30)(x)), (50, 40))


def simple_rnn(folder):
    series = keras.Input((None, 8))
    save(folder, keras.Model(series, layers.Dense(1)(layers.SimpleRNN(32)(series))), (50, 8))


def conv_lstm(folder):
    frames = keras.Input((None, 16, 16, 4))
    last = layers.ConvLSTM2D(16, 3, padding="same")(frames)
    save(folder, keras.Model(frames, last), (8, 16, 16, 4))


def dynamic_rnn(folder):
    """TensorFlow 1's, with Switch and Merge, TensorArrays, and a length for each row."""
    v1.disable_control_flow_v2()
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, None, 24], "x")
        lengths = tf.fill(tf.shape(x)[:1], tf.shape(x)[1] - 1)
        y, _ = v1.nn.dynamic_rnn(v1.nn.rnn_cell.LSTMCell(64), x, lengths, dtype=tf.float32)
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(folder / "model"), {"x": x}, {"y": y})
    v1.enable_control_flow_v2()
    record(folder, (2, 20, 24))


def attention_decoder(folder):
    """A Python loop that AutoGraph converts, whose cell attends to the whole input."""
    module = tf.Module()
    module.cell, module.query = tf_keras.layers.GRUCell(64), tf_keras.layers.Dense(24)

    @tf.function(input_signature=[tf.TensorSpec([None, None, 24], name="x")])
    def decode(x):
        h, out = tf.zeros([tf.shape(x)[0], 64]), tf.TensorArray(tf.float32, tf.shape(x)[1])
        for t in tf.range(tf.shape(x)[1]):
            weights = tf.nn.softmax(tf.einsum("btd,bd->bt", x, module.query(h)))
            h, _ = module.cell(tf.concat([x[:, t], tf.einsum("bt,btd->bd", weights, x)], 1), h)
            out = out.write(t, h)
        return {"y": out.stack()}

    tf.saved_model.save(module, str(folder / "model"), decode.get_concrete_function())
    record(folder, (2, 20, 24))


if __name__ == "__main__":
    for build in (stacked_gru, simple_rnn, conv_lstm, dynamic_rnn, attention_decoder):
        keras.utils.set_random_seed(0)
        build(Path(sys.argv[1], build.__name__))
