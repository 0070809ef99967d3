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


@pytest.mark.parametrize("formula", [convolution, normalization, recurrence, branch])
def test_gradients_match(formula, tmp_path):
    w, x = save(formula, tmp_path)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(formula(tf.constant(x), w) ** 2)
    np.testing.assert_allclose(our_gradient(tmp_path, x), tape.gradient(loss, w), 1e-3, 1e-4)


def test_a_saved_custom_gradient_is_noticed(tmp_path):
    @tf.custom_gradient
    def clipped(x):
        return tf.identity(x), lambda dy: tf.clip_by_value(dy, -1, 1)

    _, x = save(lambda x, w: clipped(x @ w), tmp_path)
    with pytest.warns(UserWarning, match="custom gradient"):
        our_gradient(tmp_path, x)
