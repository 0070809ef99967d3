"""Seeded stateful ops against TensorFlow, call after call."""

import numpy as np
import pytest
import tensorflow as tf

import tfbridge

SEEDS = {"seed": 5, "seed2": -6}
raw, f32 = tf.raw_ops, np.float32


@tf.function
def inner():
    return raw.RandomUniformInt(shape=[1], minval=0, maxval=1000, **SEEDS)


def truncated(shape, means, lows, highs, dtype=f32):
    parameters = {"means": means, "stdevs": 2, "minvals": lows, "maxvals": highs}
    parameters = {name: dtype(each) for name, each in parameters.items()}
    return raw.ParameterizedTruncatedNormal(shape=shape, **parameters, **SEEDS)


def every_op(module):
    state, philox = module.state.handle, np.int64(1)
    return [
        raw.Multinomial(logits=f32([[0, 1, 2], [1, -np.inf, 1]]), num_samples=5, **SEEDS),
        *(
            raw.RandomShuffle(value=np.arange(np.prod(shape)).reshape(shape), **SEEDS)
            for shape in [(5,), (6, 2), (1, 3), (3, 0), ()]
        ),
        raw.RandomGamma(shape=[20], alpha=f32([[0.3, 1], [1.2, 50]]), **SEEDS),
        raw.RandomPoissonV2(shape=[20], rate=f32([0.3, 9, 10, 500]), **SEEDS),
        truncated([130], 1, -1, 2),
        truncated([4, 7], [0, 0, 9, 0], [-4, 1, -np.inf, 3], [5, 1.5, 0, np.inf], np.float64),
        raw.StatefulRandomBinomial(
            resource=state, algorithm=philox, shape=[5, 2], counts=f32([7, 90]), probs=f32(0.4)
        ),
        raw.StatefulUniform(resource=state, algorithm=philox, shape=[3]),
    ]


def call_sites(module):
    def body(i, y):
        return i + 1, y * 1000 + inner()

    looped = tf.while_loop(lambda i, _: i < 2, body, (0, tf.constant([0])), parallel_iterations=1)
    return [inner(), inner(), looped[1]]


@pytest.mark.parametrize(("draw", "calls"), [(every_op, "aaa"), (call_sites, "aaba")])
def test_each_signature_follows_tensorflow(tmp_path, draw, calls):
    module = tf.Module()
    module.state = tf.Variable(np.int64([-300, 2, 3]))
    function = tf.function(lambda: {f"y{n}": y for n, y in enumerate(draw(module))}, [])
    tf.saved_model.save(module, tmp_path, {"a": function, "b": function})
    theirs = tf.saved_model.load(tmp_path)
    ours = tfbridge.load(tmp_path, host_fallback=False)
    for name in calls:
        got = ours.signatures[name]()
        for key, wanted in theirs.signatures[name]().items():
            np.testing.assert_allclose(got[key], wanted, rtol=1e-5, atol=1e-6, err_msg=key)
