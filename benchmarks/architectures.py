"""Saves models of other architectures in the zoo's form, with random weights. It needs TensorFlow.

python benchmarks/architectures.py OUT video audio DenseNet121 InceptionV3 ...

A name is that of a function here, or of a Keras application.
"""

import json
import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from keras import layers


def video():
    """A residual network of (2+1)-D convolutions, on eight frames."""
    clip = keras.Input((8, 112, 112, 3))
    x = layers.Conv3D(32, (1, 7, 7), (1, 2, 2), "same", activation="relu")(clip)
    x = layers.MaxPooling3D((1, 2, 2))(x)
    for filters, stride in ((32, 1), (64, 2), (128, 2)):
        y = layers.Conv3D(2 * filters, (1, 3, 3), (1, stride, stride), "same")(x)
        y = layers.ReLU()(layers.BatchNormalization()(y))
        y = layers.Conv3D(filters, (3, 1, 1), (stride, 1, 1), "same")(y)
        x = layers.ReLU()(layers.BatchNormalization()(y) + layers.Conv3D(filters, 1, stride)(x))
        x = layers.Conv3D(filters, 3, padding="same", activation="relu")(x)
    return keras.Model(clip, layers.Dense(101)(layers.GlobalAveragePooling3D()(x))), None


def audio():
    """A log-mel front end and separable convolutions, on four seconds of sound."""

    def log_mel(wave):
        spectrum = tf.abs(tf.signal.stft(wave, 400, 160, 512))
        bands = tf.signal.linear_to_mel_weight_matrix(64, 257, 16_000)
        return tf.math.log(spectrum @ bands + 0.001)[..., None]

    wave = keras.Input((None,))
    x = layers.Lambda(log_mel, output_shape=(None, 64, 1))(wave)
    x = layers.Conv2D(32, 3, 2, "same", activation="relu")(x)
    for filters, stride in ((64, 1), (128, 2), (128, 1), (256, 2), (256, 1)):
        x = layers.SeparableConv2D(filters, 3, stride, "same")(x)
        x = layers.ReLU()(layers.BatchNormalization()(x))
    return keras.Model(wave, layers.Dense(50)(layers.GlobalAveragePooling2D()(x))), (64_000,)


def vocoder():
    """Transposed and dilated convolutions in one dimension."""
    x = frames = keras.Input((None, 80))
    for filters, stride in ((128, 8), (64, 8), (32, 4)):
        x = layers.Conv1DTranspose(filters, 2 * stride, stride, "same")(x)
        for rate in (1, 3):
            y = layers.LeakyReLU(0.1)(x)
            x += layers.Conv1D(filters, 3, padding="same", dilation_rate=rate)(y)
    return keras.Model(frames, layers.Conv1D(1, 7, padding="same", activation="tanh")(x)), (32, 80)


def transformer():
    """Keras's own attention, whose products are einsums."""
    x = tokens = keras.Input((None, 192))
    for _ in range(4):
        y = layers.LayerNormalization()(x)
        x += layers.MultiHeadAttention(3, 64)(y, y)
        x += layers.Dense(192)(layers.Dense(768, "gelu")(layers.LayerNormalization()(x)))
    return keras.Model(tokens, x), (197, 192)


def half_precision():
    keras.mixed_precision.set_global_policy("mixed_float16")
    model = keras.applications.MobileNetV2(weights=None)
    keras.mixed_precision.set_global_policy("float32")
    return keras.Model(model.input, keras.ops.cast(model.output, "float32")), None


def application(name):
    return getattr(keras.applications, name)(weights=None), None


def save(folder, model, shape):
    spec = tf.TensorSpec(model.input_shape, name="x")
    model.export(str(folder / "model"), input_signature=[spec], verbose=False)
    shape = shape or [size or 224 for size in model.input_shape[1:]]
    record(folder, [1, *shape])


def record(folder, shape):
    x = np.random.default_rng(0).random(shape, np.float32)
    loaded = tf.saved_model.load(str(folder / "model"))
    np.savez(folder / "0.inputs.npz", x=x)
    np.savez(folder / "0.outputs.npz", **loaded.signatures["serving_default"](x=x))
    tolerance = 1e-2 if folder.name == "half_precision" else 1e-3
    case = {"model": "model", "calls": [{"signature": "serving_default"}], "tolerance": tolerance}
    (folder / "case.json").write_text(
        json.dumps(case | {"group": "other", "host": True, "devices": 1})
    )


if __name__ == "__main__":
    own = {each.__name__: each for each in (video, audio, vocoder, transformer, half_precision)}
    for name in sys.argv[2:]:
        keras.utils.set_random_seed(0)
        save(Path(sys.argv[1], name), *(own[name]() if name in own else application(name)))
