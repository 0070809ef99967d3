"""Saves Keras applications with random weights, for speed.py. It needs TensorFlow.

python benchmarks/keras_models.py OUT DenseNet121 InceptionV3 ...
"""

import sys
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

if __name__ == "__main__":
    for name in sys.argv[2:]:
        folder = Path(sys.argv[1], name)
        model = getattr(keras.applications, name)(weights=None)
        shape = [size or 224 for size in model.input_shape[1:]]
        spec = tf.TensorSpec([None, *shape], name="image")
        model.export(str(folder / "model"), input_signature=[spec], verbose=False)
        image = np.random.default_rng(0).random([1, *shape], np.float32)
        np.savez(folder / "0.inputs.npz", image=image)
