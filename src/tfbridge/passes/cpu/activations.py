"""Recognising the activations that a layer can end with, however a graph spells them.

What follows a value `x` is multiplied out, as a polynomial in `x` and one function of a polynomial
in `x`. So `x * (0.5 + 0.5 * erf(x / sqrt(2)))` is GELU in any order, as is its form with `erfc`.
"""

from __future__ import annotations

import math
from collections import defaultdict
from typing import NamedTuple

from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.ir import Operation, Value
from tfbridge.ir.dominance import earliest
from tfbridge.microkernels.formulas import scalar_of
from tfbridge.microkernels.interface import Activation

_Polynomial = dict[tuple[int, int], float]
"""The coefficients, by the powers of `x` and of the function."""

_SINGLE_OPS = {
    "tf.Relu": Activation.RELU,
    "tf.Relu6": Activation.RELU6,
    "tf.LeakyRelu": Activation.LEAKY_RELU,
}
_X, _HALF_X, _ROOT = (1, 0), {(1, 0): 0.5, (1, 1): 0.5}, math.sqrt(2 / math.pi)
_FORMULAS: list[tuple[Activation, _Polynomial, str, _Polynomial]] = [
    (Activation.SWISH, {(1, 1): 1}, "tf.Sigmoid", {_X: 1}),
    (Activation.SIGMOID, {(0, 1): 1}, "tf.Sigmoid", {_X: 1}),
    (Activation.GELU, _HALF_X, "tf.Erf", {_X: math.sqrt(0.5)}),
    (Activation.GELU, {(1, 1): 0.5}, "tf.Erfc", {_X: -math.sqrt(0.5)}),
    (Activation.TANH_GELU, _HALF_X, "tf.Tanh", {_X: _ROOT, (3, 0): _ROOT * 0.044715}),
]
"""Each with its function, and the argument of that."""
_FUNCTIONS = {name for _, _, name, _ in _FORMULAS}
# A few roundings of a constant to float32.
_TOLERANCE, _MOST_OPS = 4e-7, 12


class ActivationMatch(NamedTuple):
    """An activation, and the value that it gives."""

    activation: Activation
    slope: float
    result: Value


def activation_after(x: Value) -> ActivationMatch | None:
    """Nothing else may use `x`, or any step on the way."""
    users = x.users
    if len(users) == 1 and users[0].name in _SINGLE_OPS and _follows(users[0], x):
        op = users[0]
        slope = float(tf.attribute(op, "alpha")) if op.name == "tf.LeakyRelu" else 0.0
        return ActivationMatch(_SINGLE_OPS[op.name], slope, op.result)
    known: dict[Value, _Polynomial] = {x: {_X: 1}}
    function: tuple[str, _Polynomial] | None = None
    pending, found = set(users), None
    while pending and len(known) <= _MOST_OPS and all(_follows(op, x) for op in pending):
        op = earliest(pending)
        operands = [known.get(each) or _number(each) for each in op.operands]
        if op.name in _FUNCTIONS and function is None:
            function, known[op.result] = (op.name, operands[0]), {(0, 1): 1}
        elif all(operands) and (value := _combined(op.name, *operands)):
            known[op.result] = value
        else:
            break
        pending.remove(op)
        for activation, whole, name, argument in _FORMULAS if function and not pending else ():
            assert function is not None
            if (
                name == function[0]
                and _agree(argument, function[1])
                and _agree(whole, known[op.result])
            ):
                found = ActivationMatch(activation, 0.0, op.result)
        pending.update(op.users)
    return found


def _follows(op: Operation, x: Value) -> bool:
    return op.parent is x.block and op.result_types == [x.type]


def _number(value: Value) -> _Polynomial:
    """Empty unless it is a constant scalar."""
    number = scalar_of(value) if value.type.dtype.kind == "f" else None
    return {} if number is None else {(0, 0): number}


def _combined(name: str, x: _Polynomial, y: _Polynomial | None = None, *_: object) -> _Polynomial:
    """Empty for an op that is no arithmetic of polynomials."""
    number = y[0, 0] if y and y.keys() == {(0, 0)} else None
    if name == "tf.Neg":
        return _product(x, {(0, 0): -1})
    if name == "tf.Square" or (name, number) == ("tf.Pow", 2):
        return _product(x, x)
    if (name, number) == ("tf.Pow", 3):
        return _product(x, _product(x, x))
    if name == "tf.RealDiv" and number:
        return _product(x, {(0, 0): 1 / number})
    if y and name == "tf.Mul":
        return _product(x, y)
    if y and name in traits.ADDITION:
        return {powers: x.get(powers, 0) + y.get(powers, 0) for powers in x | y}
    return {}


def _product(x: _Polynomial, y: _Polynomial) -> _Polynomial:
    terms: _Polynomial = defaultdict(float)
    for (i, j), first in x.items():
        for (m, n), second in y.items():
            terms[i + m, j + n] += first * second
    return dict(terms)


def _agree(x: _Polynomial, y: _Polynomial) -> bool:
    return x.keys() == y.keys() and all(math.isclose(x[k], y[k], rel_tol=_TOLERANCE) for k in x)
