"""One export of a Keras model gives TensorFlow's answers at several batch sizes and lengths."""

import jax
import keras
import numpy as np
import tensorflow as tf
from keras import layers

from tfbridge import cli


def check(model, path, capsys, sizes, *calls):
    specs = [tf.TensorSpec(x.shape, x.dtype, x.name) for x in model.inputs]
    module = tf.Module()
    module.weights = [each.value for each in model.variables]
    function = tf.function(lambda *inputs: {"y": model(list(inputs))}, input_signature=specs)
    tf.saved_model.save(module, str(path / "m"), signatures=function.get_concrete_function())
    assert cli.main(["compile", str(path / "m"), "-o", str(path / "m.jax")]) == 0
    assert f"open sizes: {sizes}\n" in capsys.readouterr().err
    exported = jax.export.deserialize(bytearray((path / "m.jax").read_bytes()))
    rng = np.random.default_rng(0)
    for shapes in calls:
        pairs = zip(model.inputs, shapes, strict=True)
        inputs = {x.name: rng.integers(0, 5, shape).astype(x.dtype) for x, shape in pairs}
        expected = function(*inputs.values())["y"]
        np.testing.assert_allclose(exported.call(**inputs)["y"], expected, 1e-4, 1e-5)


def test_an_encoder_and_a_decoder_keep_their_own_lengths(tmp_path, capsys):
    keras.utils.set_random_seed(0)
    inputs = [keras.Input((None,), dtype="int32", name=name) for name in ("source", "target")]
    source, target = (layers.Embedding(5, 4, mask_zero=True)(each) for each in inputs)
    encoded, state = layers.GRU(4, return_sequences=True, return_state=True)(source)
    decoded = layers.LSTM(4, return_sequences=True)(target, initial_state=[state, state])
    model = keras.Model(inputs, layers.Attention()([decoded, encoded]))
    check(model, tmp_path, capsys, "source=b,n1 target=b,n2", [(1, 3), (1, 5)], [(3, 6), (3, 2)])


def test_a_convolutional_lstm_keeps_batch_and_length_open(tmp_path, capsys):
    keras.utils.set_random_seed(0)
    x = keras.Input((None, 4, 4, 1), name="x")
    model = keras.Model([x], layers.ConvLSTM2D(2, 3, return_sequences=True)(x))
    check(model, tmp_path, capsys, "x=b,n1,4,4,1", [(1, 1, 4, 4, 1)], [(2, 3, 4, 4, 1)])
