"""How far an output may be from TensorFlow's, which depends on the types that computed it."""

from typing import Any

import ml_dtypes
import numpy as np

from tfbridge.formats import tensors
from tfbridge.ir import Operation, TensorType

_TOLERANCES = {
    "bfloat16": 5e-2,
    "float16": 1e-2,
    "float32": 1e-4,
    "complex64": 1e-4,
    "float64": 1e-9,
    "complex128": 1e-9,
}
# Weights that are only stored in a narrow type lose nothing.
_EXACT = ("tf.Const", "tf.ReadVariableOp", "tf.Identity", "tf.Cast")


def tolerance_of(dtype: np.dtype[Any]) -> float:
    """Room for many roundings. A float of eight bits or fewer is allowed one."""
    if "float" not in dtype.name and dtype.kind != "c":
        return 0
    return _TOLERANCES.get(dtype.name) or float(ml_dtypes.finfo(dtype).eps)


def computing_tolerance(module: Operation) -> float:
    """That of the least precise type in which the module computes."""
    ops = (op for op in module.walk() if op.spec.dialect == "tf" and op.name not in _EXACT)
    types = {type for op in ops for type in op.result_types if isinstance(type, TensorType)}
    dtypes = {type.dtype for type in types if tensors.is_array_element(type.element)}
    return max(map(tolerance_of, dtypes), default=0)
