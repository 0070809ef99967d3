"""Trains the example: a small network that tells rings, boxes and crosses apart.

It needs TensorFlow (`make example-model`). It writes the SavedModel, six pictures that the model
has not seen, and TensorFlow's answer for them.
"""

import shutil
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

HERE = Path(__file__).parent
SIZE = 20
KINDS = ("ring", "box", "cross")


def draw(rng, kind):
    radius = rng.integers(4, 8)
    centre = rng.integers(radius, SIZE - radius, 2)
    y, x = np.abs(np.indices((SIZE, SIZE)) - centre[:, None, None])
    lines = {
        "ring": np.abs(np.hypot(x, y) - radius) < 0.7,
        "box": np.maximum(x, y) == radius,
        "cross": (np.minimum(x, y) == 0) & (np.maximum(x, y) <= radius),
    }
    return (lines[kind] + rng.normal(0, 0.15, (SIZE, SIZE)))[..., None].astype(np.float32)


def pictures(rng, count):
    labels = np.arange(count) % len(KINDS)
    return np.stack([draw(rng, KINDS[label]) for label in labels]), labels


def network():
    layers = keras.layers
    return keras.Sequential(
        [
            keras.Input((SIZE, SIZE, 1), name="image"),
            layers.Conv2D(8, 3, padding="same", use_bias=False),
            layers.BatchNormalization(momentum=0.9),
            layers.ReLU(),
            layers.MaxPooling2D(),
            layers.SeparableConv2D(16, 3, padding="same", activation="relu"),
            layers.GlobalAveragePooling2D(),
            layers.Dense(len(KINDS), activation="softmax", name="classes"),
        ],
        name="shapes",
    )


def main():
    keras.utils.set_random_seed(0)
    rng, model = np.random.default_rng(0), network()
    model.compile(
        keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", metrics=["accuracy"]
    )
    model.fit(*pictures(rng, 3000), epochs=6, validation_data=pictures(rng, 600), verbose=2)

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(
        "serving_default",
        lambda image: {"probabilities": model(image)},
        [tf.TensorSpec((None, SIZE, SIZE, 1), name="image")],
    )
    shutil.rmtree(HERE / "model", ignore_errors=True)
    archive.write_out(str(HERE / "model"), verbose=False)

    images, _ = pictures(rng, 6)
    saved = tf.saved_model.load(str(HERE / "model"))
    np.save(HERE / "images.npy", images)
    np.save(
        HERE / "expected.npy", saved.signatures["serving_default"](image=images)["probabilities"]
    )


if __name__ == "__main__":
    main()
