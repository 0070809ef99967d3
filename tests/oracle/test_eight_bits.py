"""The eight-bit ops give TensorFlow's results bit for bit."""

import os
import subprocess
import sys
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from oracle.test_ops import Case
from tensorflow.python.framework import op_def_library

DRAWS = 40
CASES = {}


def draws(*op_types):
    def register(draw):
        CASES.update(dict.fromkeys(op_types, draw))
        return draw

    return register


def levels(rng, shape, dtype=tf.quint8, shift=0):
    limits = np.iinfo(dtype.name[1:])
    values = rng.integers(limits.min, limits.max, shape, endpoint=True) >> shift
    return values.astype(dtype.name[1:]).view(dtype.as_numpy_dtype)


def ends(rng, low, high, scale=1):
    """Most ranges hold zero."""
    width = rng.uniform(0.1, 20) * scale
    start = -width * rng.choice([0, 0.5, rng.uniform(), rng.uniform(), rng.uniform(-0.5, 1.5)])
    return {low: np.float32(start), high: np.float32(start + width)}


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def sizes(rng, rank, least=1, most=9):
    return rng.integers(least, most, rank, endpoint=True).tolist()


def padding(rng):
    return pick(rng, "SAME", "VALID")


@draws("Requantize", "RequantizationRange", "QuantizeDownAndShrinkRange")
def _requantize(name, rng):
    shift = pick(rng, 0, 10)
    case = {"input": levels(rng, 50_000, tf.qint32, shift)}
    reach = np.float32(rng.uniform(1, 9) * 2**shift)
    case |= (
        {"input_min": -reach, "input_max": reach} if shift else ends(rng, "input_min", "input_max")
    )
    if name == "Requantize":
        case |= ends(rng, "requested_output_min", "requested_output_max")
        case["requested_output_min"] = min(case["requested_output_min"], np.float32(0))
    return case if name == "RequantizationRange" else case | {"out_type": tf.quint8}


@draws("Dequantize")
def _dequantize(name, rng):
    x = levels(rng, 50, pick(rng, tf.quint8, tf.qint8, tf.qint32), pick(rng, 0, 3))
    return {"input": x, "mode": "MIN_FIRST", **ends(rng, "min_range", "max_range")}


@draws("QuantizeV2")
def _quantize(name, rng):
    case = {"input": rng.normal(0, 3, 500).astype("f"), **ends(rng, "min_range", "max_range")}
    return case | {"mode": "MIN_FIRST", "T": pick(rng, tf.quint8, tf.qint8)}


@draws("QuantizedMatMul")
def _matmul(name, rng):
    (m, n), k, flips = sizes(rng, 2), pick(rng, 3, 700), (pick(rng, 1, -1), pick(rng, 1, -1))
    return {
        "a": levels(rng, (m, k)[:: flips[0]]),
        "b": levels(rng, (k, n)[:: flips[1]]),
        "transpose_a": flips[0] < 0,
        "transpose_b": flips[1] < 0,
        **ends(rng, "min_a", "max_a"),
        **ends(rng, "min_b", "max_b"),
    }


@draws("QuantizedConv2D")
def _conv(name, rng):
    stride = pick(rng, 1, 2, 4, 5)
    return {
        "input": levels(rng, (2, *sizes(rng, 2, 4, 12), 3)),
        "filter": levels(rng, (*sizes(rng, 2, 1, 4), 3, 2)),
        "strides": [1, stride, stride, 1],
        "padding": padding(rng),
        **ends(rng, "min_input", "max_input"),
        **ends(rng, "min_filter", "max_filter"),
    }


@draws("QuantizedBiasAdd")
def _bias_add(name, rng):
    dtype = pick(rng, tf.quint8, tf.qint8)
    case = {"input": levels(rng, (5, 9), dtype), "bias": levels(rng, 9, dtype)}
    case |= ends(rng, "min_input", "max_input") | ends(rng, "min_bias", "max_bias")
    return case | {"out_type": tf.qint32}


@draws("QuantizedAdd", "QuantizedMul")
def _binary(name, rng):
    x, y = pick(rng, ((4, 5), (4, 5)), ((7,), (1,)), ((1,), (1,)), ((2, 3, 4), (1, 3, 4)))[
        :: pick(rng, 1, -1)
    ]
    case = {"x": levels(rng, x), "y": levels(rng, y)}
    return case | ends(rng, "min_x", "max_x") | ends(rng, "min_y", "max_y")


@draws("QuantizedRelu", "QuantizedRelu6")
def _relu(name, rng):
    dtype = pick(rng, tf.quint8, tf.qint32)
    case = {"features": levels(rng, 50, dtype), "out_type": dtype}
    return case | ends(rng, "min_features", "max_features")


@draws("QuantizedAvgPool", "QuantizedMaxPool")
def _pool(name, rng):
    return {
        "input": levels(rng, (2, *sizes(rng, 2, 4), 3)),
        "ksize": [1, *sizes(rng, 2, 1, 4), 1],
        "strides": [1, *sizes(rng, 2, 1, 4), 1],
        "padding": padding(rng),
        **ends(rng, "min_input", "max_input"),
    }


@draws("QuantizedConcat")
def _concat(name, rng):
    dtype, ranges = pick(rng, tf.quint8, tf.qint32), [ends(rng, 0, 1) for _ in range(3)]
    return {
        "concat_dim": np.int32(1),
        "values": [levels(rng, (4, n), dtype) for n in sizes(rng, 3)],
        "input_mins": [r[0] for r in ranges],
        "input_maxes": [r[1] for r in ranges],
    }


@draws("QuantizedReshape")
def _reshape(name, rng):
    case = {"tensor": levels(rng, (4, 6)), "shape": np.int32([-1, pick(rng, 2, 3)])}
    return case | ends(rng, "input_min", "input_max")


@draws("QuantizedResizeBilinear")
def _resize(name, rng):
    shape = (2, *sizes(rng, 2), pick(rng, 1, 2, 3))
    images = levels(rng, shape), levels(rng, shape, tf.qint32), rng.normal(size=shape).astype("f")
    case = {"images": pick(rng, *images), "size": np.int32(sizes(rng, 2, 1, 20))}
    mode = pick(rng, {}, {"align_corners": True}, {"half_pixel_centers": True})
    return case | ends(rng, "min", "max") | mode


@draws("QuantizedBatchNormWithGlobalNormalization")
def _batch_norm(name, rng):
    case = {"t": levels(rng, (2, 3, 3, 4)), **ends(rng, "t_min", "t_max")}
    for each in ("m", "v", "beta", "gamma"):
        case |= {each: levels(rng, 4), **ends(rng, f"{each}_min", f"{each}_max")}
    case |= {"v_min": np.float32(0), "v_max": np.float32(4), "out_type": tf.qint32}
    return case | {"variance_epsilon": 1e-3, "scale_after_normalization": pick(rng, True, False)}


@draws("QuantizedInstanceNorm")
def _instance_norm(name, rng):
    case = {
        "x": levels(rng, (2, *sizes(rng, 2), pick(rng, 1, 3, 16))),
        **ends(rng, "x_min", "x_max"),
    }
    given = {"output_range_given": True, "given_y_min": -1.0, "given_y_max": 1.5}
    return case | pick(rng, {}, given)


@pytest.mark.parametrize("op_type", sorted(CASES))
def test_an_op_matches_tensorflow_bit_for_bit(op_type):
    rng = np.random.default_rng(zlib.crc32(op_type.encode()))
    for number in range(DRAWS):
        case = Case(op_type, arguments := CASES[op_type](op_type, rng))
        theirs = case.theirs()
        assert theirs is not None, arguments
        for got, wanted in zip(case.in_numpy(False), theirs, strict=True):
            if op_type == "QuantizedInstanceNorm":  # Its root is the processor's own estimate.
                slack = {"rtol": 1e-6} if got.dtype.kind == "f" else {"atol": 1}
                np.testing.assert_allclose(np.float32(got), np.float32(wanted), **slack)
            else:
                np.testing.assert_array_equal(got, wanted, f"draw {number}", strict=True)


def concatenations_match():
    """`QuantizedConcatV2` has no function in `raw_ops`, and no kernel but oneDNN's."""
    rng = np.random.default_rng(0)
    tf.raw_ops.QuantizedConcatV2 = partial(op_def_library.apply_op, "QuantizedConcatV2")
    for number in range(DRAWS):
        dtype, shape = pick(rng, tf.quint8, tf.qint8), sizes(rng, pick(rng, 2, 3, 4, 4), 2, 5)
        ranges = [ends(rng, 0, 1) for _ in range(3)]
        ranges = pick(rng, ranges, ranges[:1] * 3)
        arguments = {
            "values": [levels(rng, shape, dtype) for _ in ranges],
            "axis": np.int32(pick(rng, 0, 1, -1)),
            "input_mins": [r[0] for r in ranges],
            "input_maxes": [r[1] for r in ranges],
        }
        case = Case("QuantizedConcatV2", arguments)
        for got, wanted in zip(case.in_numpy(False), case.theirs(), strict=True):
            np.testing.assert_array_equal(got, wanted, f"draw {number}", strict=True)


def test_a_concatenation_matches_that_of_onednn():
    code = "from oracle.test_eight_bits import concatenations_match; concatenations_match()"
    paths = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path])
    environment = os.environ | {"TF_ENABLE_ONEDNN_OPTS": "1", "PYTHONPATH": paths}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True, timeout=300)
