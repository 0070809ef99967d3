"""Gradients through `as_jax()`, beside TensorFlow's for the same SavedModel."""

import jax
import numpy as np
import pytest
import tensorflow as tf

import tfbridge


def convolution(x, w):
    y = tf.nn.relu6(tf.nn.conv2d(x[..., None], w[:, :, None, None], 1, "SAME"))
    return tf.nn.max_pool2d(y, 2, 2, "SAME")


def normalization(x, w):
    mean, variance = tf.nn.moments(x @ w, -1, keepdims=True)
    return tf.nn.softmax((x @ w - mean) * tf.math.rsqrt(variance + 1e-3)) * tf.stop_gradient(w[0])


def recurrence(x, w):
    return tf.scan(lambda state, step: tf.tanh(state @ w + step), x, tf.zeros_like(x[0]))


def branch(x, w):
    return tf.cond(tf.reduce_sum(x) > 0, lambda: tf.sin(x @ w), lambda: tf.cos(x @ w))


@tf.custom_gradient
def clipped(x):
    """Its gradient is not linear, and uses a result and a shape from the forward pass."""
    y, shape = tf.tanh(x), tf.shape(x)
    return y, lambda dy: tf.reshape(tf.clip_by_value(dy, -0.1, 0.1) * (2 + y), shape)


def custom_gradient(x, w):
    return clipped(x @ w)


def custom_gradient_in_a_loop(x, w):
    scale = tf.reduce_sum(x)

    @tf.custom_gradient
    def scaled(y):
        return y * scale, lambda dy: -dy * scale

    return tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, scaled(y @ w)), (0, x))[1]


def custom_gradient_of_a_variable(x, w):
    @tf.custom_gradient
    def layer(x, count):
        def backward(dy, dz, variables):
            return (dy, None), [tf.reduce_sum(dy + dz) * w]

        return (x @ w, tf.round(x)), backward

    return layer(x, tf.constant(2))[0]


def quantization_aware(x, w):
    quantized = tf.quantization.fake_quant_with_min_max_vars(w, w[0, 0] - 1, tf.reduce_max(w) / 2)
    return tf.quantization.quantize_and_dequantize_v2(x @ quantized, -2, 2, range_given=True)


def bounds_that_look_like_relu(x, w):
    ties = w - tf.stop_gradient(w) + tf.constant([0.0, 6.0, 3.0, -1.0])
    bounded = tf.maximum(tf.minimum(ties, 6.0), 0.0) + tf.nn.relu(tf.minimum(ties, 6.0))
    return x @ (bounded + tf.maximum(0.0, ties) + tf.clip_by_value(ties, 0, 6) + 1)


def eigenvectors(x, w):
    """Their signs are free, and cancel here."""
    _, vectors = tf.linalg.eigh(w + tf.transpose(w))
    _, u, v = tf.linalg.svd(w)
    return x @ (vectors**2 + u @ tf.transpose(v)) + w[0]


def wide_padding(x, w):
    padding = [[0, 0], [4, 1], [5, 0], [0, 0]]
    return tf.nn.conv2d((x @ w)[..., None], w[:3, :3, None, None], 1, padding)


def spectral_normalization(x, w):
    w.assign(w / tf.norm(w))
    return x @ w


def save(formula, folder):
    rng, module = np.random.default_rng(0), tf.Module()
    module.w = tf.Variable(rng.normal(size=(4, 4)).astype("f"), name="w")
    serve = tf.function(lambda x: {"y": formula(x, module.w)})
    spec = tf.TensorSpec((None, 3, 4), name="x")
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=True)
    tf.saved_model.save(module, str(folder), serve.get_concrete_function(spec), options)
    return module.w, rng.normal(size=(2, 3, 4)).astype("f")


def our_gradient(folder, x):
    function, params = tfbridge.load(folder).signatures["serving_default"].as_jax()
    return jax.grad(lambda params: (function(params, x=x)["y"] ** 2).sum())(params)["w"]


FORMULAS = [
    *(convolution, normalization, recurrence, branch, quantization_aware, spectral_normalization),
    *(custom_gradient, custom_gradient_in_a_loop, custom_gradient_of_a_variable),
    *(bounds_that_look_like_relu, eigenvectors, wide_padding),
]


@pytest.mark.parametrize("formula", FORMULAS)
def test_gradients_match(formula, tmp_path):
    w, x = save(formula, tmp_path)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(formula(tf.constant(x), w) ** 2)
    np.testing.assert_allclose(our_gradient(tmp_path, x), tape.gradient(loss, w), 1e-3, 1e-4)
