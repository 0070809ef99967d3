"""Seeded random programs of layers, slices, loops and variables, on every route.

Each is a chain of steps on a float32 matrix. Its sizes lie on both sides of those at which the
compiler changes its plan: 64 and 128 rows, constants of 1024 elements, weights of 2**20.
"""

import runpy
from pathlib import Path

import jax
import numpy as np
import pytest
import safetensors.numpy
import tensorflow as tf

import tfbridge
from tfbridge import cli

SEEDS = range(10)
ROWS = [2, 5, 63, 66, 127, 130]
WIDTHS = [4, 8, 32, 36]
LARGE_WIDTH = 1024
ACTIVATIONS = [tf.nn.relu, tf.nn.relu6, tf.nn.gelu, tf.nn.silu, tf.tanh, tf.identity]
run_stablehlo = runpy.run_path(Path(__file__).parents[2] / "examples/shapes/run_exported.py")["run"]


class Program(tf.Module):
    """Each step draws its parameters, and returns a function that keeps the matrix's shape."""

    def __init__(self, seed):
        self.rng, self.weights = np.random.default_rng(seed), []
        self.rows = ROWS[seed % len(ROWS)]
        self.width = LARGE_WIDTH if seed % 5 == 4 else self.choice(WIDTHS)
        self.may_be_refused = False
        kinds = [self.dense, self.convolution, self.normalization, self.shift, self.row_loop]
        kinds += [self.windows, self.recurrence, self.branch, self.running_mean, self.attention]
        # Every kind comes up within a few seeds.
        chosen = [self.dense, kinds[seed % len(kinds)], *(self.choice(kinds) for _ in range(3))]
        self.rng.shuffle(chosen)
        self.description = f"{self.rows}x{self.width}: {[each.__name__ for each in chosen]}"
        self.steps = tuple(each() for each in chosen)

    def choice(self, options):
        return options[self.rng.integers(len(options))]

    def weight(self, *shape, mean=0, is_variable=None):
        scale = 0.1 if len(shape) < 2 else np.prod(shape[:-1]) ** -0.5
        value = np.float32(self.rng.normal(mean, scale, shape))
        if not (is_variable or self.rng.random() < 0.7):
            return value
        self.weights.append(tf.Variable(value, name=f"w{len(self.weights)}"))
        return self.weights[-1]

    def __call__(self, x):
        for step in self.steps:
            x = step(x)
        return {"y": x}

    def dense(self):
        w, b = self.weight(self.width, self.width), self.weight(self.width)
        activation, residual = self.choice(ACTIVATIONS), self.choice([0.0, 1.0])
        return lambda x: activation(tf.nn.bias_add(tf.matmul(x, w), b) + residual * x)

    def convolution(self):
        channels = min(self.choice([2, 4, 16]), self.width // 2)
        channels = channels if self.width % channels == 0 else 4
        taps, is_depthwise = self.choice([1, 3, 5, 8]), self.choice([False, True])
        w = self.weight(taps, taps, channels, 1 if is_depthwise else channels)
        scale, offset, mean, variance = (self.weight(channels, mean=m) for m in (1, 0, 0, 1))
        pool, window = self.choice([tf.nn.max_pool2d, tf.nn.avg_pool2d]), self.choice([1, 3, 5])

        def step(x):
            image = tf.reshape(x, [1, -1, self.width // channels, channels])
            convolve = tf.nn.depthwise_conv2d if is_depthwise else tf.nn.conv2d
            y = convolve(image, w, [1, 1, 1, 1], "SAME")
            y = tf.compat.v1.nn.fused_batch_norm(
                y, scale, offset, mean, variance, is_training=False
            )
            return tf.reshape(pool(tf.nn.relu(y[0]), window, 1, "SAME"), [-1, self.width])

        return step

    def normalization(self):
        scale = self.weight(self.width, mean=1)

        def step(x):
            mean, variance = tf.nn.moments(x, -1, keepdims=True)
            return (x - mean) * tf.math.rsqrt(variance + 1e-2) * scale

        return step

    def attention(self):
        q, k, v = (self.weight(self.width, self.width) for _ in range(3))

        def step(x):
            scores = tf.matmul(x @ q, x @ k, transpose_b=True) / self.width**0.5
            return x + tf.nn.softmax(scores) @ (x @ v)

        return step

    def shift(self):
        cut, stride = int(self.rng.integers(1, self.width)), self.choice([1, -1])
        return lambda x: tf.concat([x[:, cut:], x[::stride, :cut]], 1)

    def row_loop(self):
        def step(x):
            rows = tf.shape(x)[0]

            def body(i, array):
                return i + 1, array.write(i, x[i] - 0.5 * x[i - 1])

            start = 0, tf.TensorArray(x.dtype, rows, element_shape=[self.width])
            return tf.while_loop(lambda i, _: i < rows, body, start)[1].stack()

        return step

    def windows(self):
        """The last window is short unless the rows divide evenly, and an export is then refused."""
        size = self.choice([1, 2, 3])
        self.may_be_refused |= self.rows % size != 0

        def step(x):
            def body(i, total):
                return i + size, 0.5 * total + tf.reduce_mean(x[i : i + size], 0)

            start = 0, tf.zeros(self.width)
            return x + tf.while_loop(lambda i, _: i < tf.shape(x)[0], body, start)[1]

        return step

    def recurrence(self):
        w = self.weight(self.width, mean=0.5)
        return lambda x: tf.scan(lambda h, row: tf.tanh(h * w + row), x, tf.zeros(self.width))

    def branch(self):
        bias, count = self.weight(self.width), self.weight(is_variable=True)

        def counted(x):
            count.assign_add(0.25)
            return x + bias

        is_first = self.choice([False, True])
        return lambda x: (
            count
            + tf.cond((tf.reduce_sum(tf.abs(x)) > 1e-3) == is_first, lambda: counted(x), lambda: -x)
        )

    def running_mean(self):
        mean = self.weight(self.width, is_variable=True)
        return lambda x: x - mean.assign(0.5 * mean + 0.5 * tf.reduce_mean(x, 0))


def loaded(**options):
    def calls(folder, inputs):
        signature = tfbridge.load(folder, **options).signatures["serving_default"]
        return [signature(x=x)["y"] for x in inputs]

    return calls


def threaded(function, state, inputs):
    """The outputs of a pure function, whose new state goes into the next call."""
    for x in inputs:
        outputs = function(state, x=x)
        state = state | outputs.get("tfbridge/updates", {})
        yield outputs["y"]


def as_jax(folder, inputs):
    return list(threaded(*tfbridge.load(folder).signatures["serving_default"].as_jax(), inputs))


def compiled(folder, name, shape, *flags):
    sizes = ",".join(map(str, shape))
    if cli.main(["compile", str(folder), "-o", str(folder / name), f"--shape={sizes}", *flags]):
        raise tfbridge.Unsupported("compile refused")
    return folder / name


def as_exported(folder, inputs):
    path = compiled(folder, "m.jax", inputs[0].shape, "--weights=safetensors")
    exported = jax.export.deserialize(bytearray(path.read_bytes()))
    if not (beside := path.with_suffix(".safetensors")).exists():
        return [exported.call(x=x)["y"] for x in inputs]
    return list(threaded(exported.call, safetensors.numpy.load_file(beside), inputs))


def as_stablehlo(folder, inputs):
    """Only the first call."""
    path = compiled(folder, "n.mlirbc", inputs[0].shape, "--tune-for=cpu")
    return run_stablehlo(path, inputs[:1])[:1]


LOADS = {
    "general tier": loaded(tier="general"),
    "compiled tier": loaded(tier="compiled"),
    "without checks": loaded(tier="compiled", checks=False),
}
EXPORTS = {"as_jax": as_jax, "exported": as_exported, "StableHLO": as_stablehlo}


@pytest.mark.parametrize("seed", SEEDS)
def test_every_route_gives_tensorflows_answer(seed, tmp_path):
    program = Program(seed)
    serve = tf.function(program.__call__, autograph=False)
    concrete = serve.get_concrete_function(tf.TensorSpec((None, program.width), name="x"))
    tf.saved_model.save(program, str(tmp_path), concrete)
    inputs = list(np.float32(program.rng.normal(size=(2, program.rows, program.width))))
    expected = [concrete(tf.constant(x))["y"].numpy() for x in inputs]
    for name, route in (LOADS | EXPORTS).items():
        if name in EXPORTS and program.may_be_refused:
            with pytest.raises(tfbridge.Unsupported):
                route(tmp_path, inputs)
            continue
        for got, wanted in zip(route(tmp_path, inputs), expected, strict=False):
            message = f"{name}, {program.description}"
            np.testing.assert_allclose(got, wanted, 1e-3, 1e-3 * wanted.std(), err_msg=message)
