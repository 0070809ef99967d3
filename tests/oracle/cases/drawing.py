"""Drawing operands for cases."""

import inspect
from functools import cache

import ml_dtypes
import numpy as np
import tensorflow as tf
from tensorflow.python.framework import kernels as tf_kernels

from tfbridge.dialects.tf import op_def
from tfbridge.dialects.tf.types import element_of

FLOATS = ["float32", "float64", "float16", "bfloat16"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
EVERY_TYPE = [*FLOATS, *INTEGERS, "complex64", "complex128", "bool"]
SPECIALS = [0, -0.0, 1, -1, 0.5, -2.5, np.inf, -np.inf, np.nan]


def dtype_named(name):
    return np.dtype(getattr(ml_dtypes, name, name))


@cache
def cpu_types(op, attribute="T"):
    """The names of the types that the op allows and TensorFlow's CPU kernel takes."""
    names = set()
    for each in tf_kernels.get_registered_kernels_for_op(op).kernel:
        if each.device_type == "CPU" and not each.label:
            listed = [c.allowed_values.list.type for c in each.constraint if c.name == attribute]
            names.update([tf.as_dtype(t).name for t in listed[0]] if listed else EVERY_TYPE)
    allowed = op_def(op).attrs[attribute].allowed
    spelled = allowed and {str(each) for each in allowed}
    return [
        name for name in EVERY_TYPE if name in names and (not spelled or _spelling(name) in spelled)
    ]


def _spelling(name):
    return str(element_of(dtype_named(name)))


def some_types(op, rng, count=2, attribute="T"):
    names = cpu_types(op, attribute)
    return [dtype_named(name) for name in rng.choice(names, min(count, len(names)), replace=False)]


def some_shape(rng, least_rank=1, most_rank=3):
    return tuple(rng.integers(1, 5, rng.integers(least_rank, most_rank + 1)).tolist())


def values(rng, shape, dtype=np.float32, scale=3):
    dtype = np.dtype(dtype)
    if dtype.kind in "iub":
        return np.asarray(
            rng.integers(-9 * (dtype.kind == "i"), 2 if dtype.kind == "b" else 10, shape)
        ).astype(dtype)
    real, imag = rng.normal(0, scale, (2, *shape))
    return np.asarray(real + 1j * imag if dtype.kind == "c" else real).astype(dtype)


def normal(rng, shape, dtype=np.float32):
    """Of unit variance, if they are floats. A vector's shape may be its length alone."""
    return values(rng, (shape,) if np.isscalar(shape) else shape, dtype, scale=1)


def indices(rng, items):
    """As int32 or int64."""
    return np.array(items, rng.choice(["int32", "int64"]))


def i32(items):
    return np.array(items, np.int32)


def f32(items):
    return np.array(items, np.float32)


def operands(op, *arrays, **attributes):
    """Keyword arguments from operands in the op's order."""
    names = inspect.signature(getattr(tf.raw_ops, op)).parameters
    return dict(zip(names, arrays, strict=False)) | attributes
