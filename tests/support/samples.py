"""Random arrays for tests."""

import ml_dtypes
import numpy as np

BFLOAT16 = ml_dtypes.bfloat16


def normal(rng, shape, dtype=np.float32):
    """Whole numbers for an integer type, and with an imaginary part for a complex one."""
    values = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    if np.dtype(dtype).kind in "iu":
        values = np.abs(values * 4) if np.dtype(dtype).kind == "u" else values * 4
    return np.asarray(values).astype(dtype)


def f32(values):
    return np.array(values, np.float32)


def i32(values):
    return np.array(values, np.int32)
