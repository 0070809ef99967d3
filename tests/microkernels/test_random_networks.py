"""Seeded random networks, tuned and replayed, against their ops run one by one."""

import numpy as np
import pytest
from support import general
from support.general import Tuned
from support.tuning import normal

pytestmark = general.needs_microkernels


class Network:
    """Each layer takes any earlier image, so that values have several users."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        self.format = rng.choice(["NHWC", "NCHW"]).item()
        self.channels, self.steps, self.axis = [self.width()], [], self.format.index("C")
        self.options = {"data_format": self.format, "padding": "SAME", "strides": (1,) * 4}
        kinds = [
            self.convolution,
            self.depthwise,
            self.pool,
            self.concat,
            self.gate,
            self.flattened,
        ]
        for kind in rng.choice([*kinds, *kinds[::3], self.activation, self.product], 9):
            source = self.earlier()
            step, channels = kind(self.channels[source])
            self.steps.append((source, step))
            self.channels.append(channels)
        self.wanted = [-1, self.earlier()]

    def width(self):
        return int(self.rng.choice([1, 3, 8, 17, 40]))

    def earlier(self):
        return max(len(self.channels) - self.rng.geometric(0.6), 0)

    def arranged(self, batch, height, width, channels):
        return tuple(dict(N=batch, H=height, W=width, C=channels)[each] for each in self.format)  # noqa: C408

    def __call__(self, op, x):
        values = [x]
        for source, step in self.steps:
            values.append(step(op, values[source], values))
        return [values[each] for each in self.wanted]

    def convolution(self, channels):
        taps, outputs = self.rng.choice([1, 3]), self.width()
        filters, bias = (
            normal(taps, taps, channels, outputs) / taps / channels**0.5,
            normal(outputs),
        )

        def step(op, x, _):
            y = op("Conv2D", x, np.float32(filters), **self.options)
            return op("BiasAdd", y, bias, data_format=self.format)

        return step, outputs

    def depthwise(self, channels):
        filters = normal(3, 2, channels, 1) / 2
        return lambda op, x, _: op("DepthwiseConv2dNative", x, filters, **self.options), channels

    def pool(self, channels):
        name, edges = (
            self.rng.choice(["MaxPool", "AvgPool"]),
            self.arranged((0, 0), (1, 0), (1, 1), (0, 0)),
        )
        options = self.options | {"padding": "VALID", "ksize": self.arranged(1, 2, 3, 1)}
        return lambda op, x, _: op(str(name), op("Pad", x, edges), **options), channels

    def concat(self, channels):
        others = [self.earlier() for _ in range(self.rng.integers(1, 3))]
        total = channels + sum(self.channels[each] for each in others)
        return lambda op, x, xs: op("ConcatV2", [x, *(xs[n] for n in others)], self.axis), total

    def gate(self, channels):
        axes = self.format.index("H"), self.format.index("W")
        return lambda op, x, _: op(
            "Mul", x, op("Sigmoid", op("Mean", x, axes, keep_dims=True))
        ), channels

    def flattened(self, channels):
        def step(op, x, _):
            rows = op("Reshape", x, (-1, channels))
            return op("Reshape", op("Tanh", op("Mul", rows, rows)), op("Shape", x))

        return step, channels

    def activation(self, channels):
        name = str(self.rng.choice(["Relu", "Sigmoid", "Elu"]))
        return (
            lambda op, x, _: op("Mul", x, op(name, x)) if name == "Sigmoid" else op(name, x),
            channels,
        )

    def product(self, channels):
        alike = [n for n, each in enumerate(self.channels) if each in (1, channels)]
        name, other = str(self.rng.choice(["AddV2", "Maximum"])), self.rng.choice(alike)
        return lambda op, x, xs: op(name, xs[other], x), channels


@pytest.mark.parametrize("seed", range(40))
def test_a_random_network(seed, monkeypatch):
    general.however_small(monkeypatch)
    network = Network(seed)
    shape = network.arranged(None, *[None if seed % 2 else 11] * 2, network.channels[0])
    tuned = Tuned(network, [shape], general.NATIVE)
    for batch in (1, 3, 3, 3, 3):
        tuned.check(x := normal(*network.arranged(batch, 11, 11, network.channels[0])), rtol=1e-3)
        tuned.check_in_executor(x)
