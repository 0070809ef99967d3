"""Shapes and types as a NumPy user reads them, for messages."""

from typing import Any

import numpy as np

from tfbridge.ir import Shape, Type
from tfbridge.ir.types import spell_dims


def spell_shape(shape: Shape) -> str:
    return "[any shape]" if shape is None else f"[{', '.join(spell_dims(shape))}]"


def spell_dtype(dtype: np.dtype[Any]) -> str:
    return "string" if dtype.kind in "OSU" else dtype.name


def spell_type(type: Type) -> str:
    """As a NumPy user would read it: `float32[?, 16]`."""
    return spell_dtype(type.dtype) + spell_shape(type.shape)
