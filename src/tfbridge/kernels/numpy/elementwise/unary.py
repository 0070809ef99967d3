"""Elementwise functions of one operand."""

from typing import Any

import numpy as np

from tfbridge.ir import Array
from tfbridge.kernels.numpy.elementwise.binary import truncating_divide
from tfbridge.kernels.numpy.elementwise.mapping import Formula, elementwise


def _sigmoid(x: Array) -> Any:
    denominator = np.exp(-x)
    denominator += 1
    return 1 / denominator


_EXACT: dict[str, Formula] = {
    "Abs": np.abs,
    "Ceil": np.ceil,
    "Floor": np.floor,
    "Invert": np.invert,
    "IsFinite": np.isfinite,
    "IsInf": np.isinf,
    "IsNan": np.isnan,
    "LogicalNot": np.logical_not,
    "Neg": np.negative,
    "PopulationCount": lambda x: np.bitwise_count(x.view(f"u{x.itemsize}")),
    "Sign": np.sign,
    "Sqrt": np.sqrt,
    "Square": np.square,
}
_APPROXIMATE: dict[str, Formula] = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Log": np.log,
    "Log1p": np.log1p,
    "Sigmoid": _sigmoid,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Tan": np.tan,
    "Tanh": np.tanh,
}
for _name, _formula in _EXACT.items():
    elementwise(_name, _formula)
for _name, _formula in _APPROXIMATE.items():
    elementwise(_name, _formula, is_approximate=True)
elementwise(
    "Inv Reciprocal", lambda x: 1 / x, on_integers=lambda x: truncating_divide(np.ones_like(x), x)
)
elementwise("Rint Round", np.rint, on_integers=np.asarray)
elementwise("Rsqrt", lambda x: 1 / np.sqrt(x))
