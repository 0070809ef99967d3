import numpy as np
import tensorflow as tf
from oracle.cases import cases
from oracle.cases.drawing import f32, i32, normal


def quantized(rng, shape, dtype=tf.qint8, limit=100):
    return rng.integers(0 if dtype.name.startswith("qu") else -limit, limit, shape).astype(
        dtype.as_numpy_dtype
    )


@cases("FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxArgsGradient")
@cases("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsGradient")
@cases("FakeQuantWithMinMaxVarsPerChannel", "FakeQuantWithMinMaxVarsPerChannelGradient")
def fake_quantization(op, rng):
    for low, high, bits, narrow in [
        (-1.1, 0.7, 8, False),
        (0.3, 1.5, 3, True),
        (0.0, 0.0, 8, False),
        (-1.0, 1.0, 17, False),
    ]:
        operands = {"inputs": normal(rng, (20, 2))}
        if op.endswith("Gradient"):
            operands["gradients"] = normal(rng, (20, 2))
        if "Vars" in op:
            low, high = (
                (f32([low, -0.4]), f32([high, 0.2])) if "Channel" in op else (f32(low), f32(high))
            )
        yield dict(operands, min=low, max=high, num_bits=bits, narrow_range=narrow)


@cases("QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4")
def round_trips(op, rng):
    for low, high, dtype, attributes in [
        (0, 0, "float32", dict(range_given=False, narrow_range=True)),
        (-1, 0.5, "float64", dict(range_given=True, signed_input=False)),
        ([-1, -0.2], [0.5, 2], "float32", dict(range_given=True, axis=1)),
        ([0, 0, 0], [0, 0, 0], "float32", dict(range_given=False, axis=0)),
        (1, -1, "float32", dict(range_given=True)),
    ]:
        if attributes.get("axis") == 1 and not op.endswith("3"):
            continue  # TensorFlow's kernel cannot take a range for each slice.
        bounds = dict(input_min=np.array(low, dtype), input_max=np.array(high, dtype))
        bits = i32(5) if op.endswith("3") else 5
        yield dict(bounds, input=normal(rng, (3, 2, 5), dtype), num_bits=bits, **attributes)
    if not op.endswith("3"):
        halves = dict(input=f32([-2.5, -0.5, 0.5, 1.5]), input_min=f32(-128), input_max=f32(127))
        yield dict(halves, range_given=True, round_mode="HALF_UP")


@cases("QuantizeAndDequantize")
def round_trips_by_attributes(op, rng):
    yield dict(input=normal(rng, 9), num_bits=3)
    yield dict(input=normal(rng, 9), range_given=True, input_min=-0.5, input_max=1.0)


@cases("QuantizeAndDequantizeV4Grad")
def round_trip_gradients(op, rng):
    for low, high, axis in [(-1, 0.5, -1), ([-1, 0], [0, 1], 1)]:
        gradient, x = normal(rng, (2, 5, 2))
        yield dict(gradients=gradient, input=x, input_min=f32(low), input_max=f32(high), axis=axis)


RANGES = [
    ("MIN_COMBINED", tf.qint8, -1.0, 2.0, -1),
    ("MIN_COMBINED", tf.quint16, [0.5, -1], [2, 1], 1),
    ("MIN_FIRST", tf.quint8, -1.3, 2.0, -1),
    ("MIN_FIRST", tf.qint16, -1.3, 0.4, -1),
    ("SCALED", tf.qint8, [-2, -0.5], [1, 1], 1),
    ("SCALED", tf.quint8, 0.0, 2.0, -1),
]


@cases("QuantizeV2")
def quantizing(op, rng):
    for mode, dtype, low, high, axis in [*RANGES, ("SCALED", tf.qint8, 1.0, 0.0, -1)]:
        bounds = dict(min_range=f32(low), max_range=f32(high), axis=axis, narrow_range=axis == 1)
        yield dict(bounds, input=normal(rng, (9, 2)), T=dtype, mode=mode)


@cases("Dequantize")
def dequantizing(op, rng):
    """TensorFlow takes no axis for an input of unknown rank, so each has one range."""
    for mode, dtype, low, high, axis in RANGES:
        bounds = dict(min_range=f32(np.min(low)), max_range=f32(np.max(high)))
        yield dict(bounds, input=quantized(rng, (9, 2), dtype), mode=mode, narrow_range=axis == 1)


def affine(rng, prefix="", axis=-1, size=(), limit=127):
    return {
        f"{prefix}scales": f32(rng.uniform(0.01, 0.1, () if axis == -1 else size)),
        f"{prefix}zero_points": i32(rng.integers(-9, 9, () if axis == -1 else size)),
        f"{prefix}quantization_axis": axis,
        f"{prefix}quantization_min_val": -limit - 1,
        f"{prefix}quantization_max_val": limit,
    }


WIDE = 2**31 - 1


@cases("UniformQuantize", "UniformDequantize", "UniformRequantize", "UniformQuantizedClipByValue")
def conversions(op, rng):
    for axis in (-1, 0):
        if op == "UniformQuantize":
            yield dict(affine(rng, "", axis, 3), input=normal(rng, (3, 9)) * 4, Tout=tf.qint8)
        elif op == "UniformDequantize":
            yield dict(affine(rng, "", axis, 3), input=quantized(rng, (3, 9)), Tout=tf.float32)
        elif op == "UniformRequantize":
            both = affine(rng, "input_", axis, 3) | affine(rng, "output_")
            yield dict(both, input=quantized(rng, (3, 9)), Tout=tf.qint8)
        else:
            low, high = (
                np.full(3 if axis == 0 else (), n, tf.qint32.as_numpy_dtype) for n in (-9, 20)
            )
            x = quantized(rng, (3, 9), tf.qint32)
            yield dict(affine(rng, "", axis, 3, WIDE), operand=x, min=low, max=high)


@cases("UniformQuantizedAdd")
def sums(op, rng):
    for axes, limit in [((-1, -1, -1), WIDE), ((1, 0, 1), WIDE), ((-1, -1, -1), 40)]:
        operands = dict(lhs=quantized(rng, (9, 3), tf.qint32), rhs=quantized(rng, 3, tf.qint32))
        for prefix, axis in zip(("lhs_", "rhs_", "output_"), axes, strict=True):
            operands |= affine(rng, prefix, axis, 3, limit)
        yield operands


@cases("UniformQuantizedDot", "UniformQuantizedDotHybrid")
@cases("UniformQuantizedConvolution", "UniformQuantizedConvolutionHybrid")
def products(op, rng):
    is_dot = "Dot" in op
    windows = [
        dict(padding="SAME", window_strides=[2, 1], lhs_dilation=[1, 2]),
        dict(padding="EXPLICIT", explicit_padding=[1, 0, 2, 1], rhs_dilation=[2, 1]),
    ]
    for axis, window in zip((-1, int(is_dot)), windows, strict=True):
        lhs, rhs = ((2, 5), (5, 3)) if is_dot else ((2, 2, 5, 4), (3, 2, 2, 3))
        operands = dict(
            affine(rng, "rhs_", axis, 3), rhs=quantized(rng, rhs), **({} if is_dot else window)
        )
        if op.endswith("Hybrid"):
            yield dict(operands, lhs=normal(rng, lhs), Tout=tf.float32)
        else:
            operands |= affine(rng, "lhs_") | affine(rng, "output_", limit=WIDE)
            yield dict(operands, lhs=quantized(rng, lhs), Tout=tf.qint32)
