"""Computing an op's results at compile time."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, TypeVar

import numpy as np

from tfbridge.dialects.tf.calling import NUMPY_FAULTS, Invalid, OpFunction, as_results
from tfbridge.dialects.tf.op_defs import op_def
from tfbridge.ir import Array, Capability, DenseElements, Operation, Value, constant_attribute

F = TypeVar("F", bound=Callable[..., Any])

Evaluate = Callable[[Operation, Sequence[Array]], list[Array] | None]

FALLBACK_EVALUATOR = Capability[Evaluate | None]("fallback evaluator", None)
"""Evaluates the ops that have no evaluator here, by their kernels. It is slow: XLA compiles."""

HAS_LOWERING = Capability[Callable[[str], bool]]("lowerings", lambda name: bool(op_def(name)))
"""Whether XLA can compile ops of a name. With no lowerings to ask, every known op counts."""

_evaluators: dict[str, OpFunction] = {}


def evaluator(*names: str, ignores: Collection[str] = ()) -> Callable[[F], F]:
    """Registers a NumPy function, in the form of `calling`, that gives exactly TensorFlow's result.

    It raises `Invalid` for whatever TensorFlow rejects, or it does not cover. Evaluators are for
    shape arithmetic and simple cases; kernels cover the rest.
    """

    def register(function: F) -> F:
        _evaluators.update(dict.fromkeys(names, OpFunction(function, ignores)))
        return function

    return register


def find_evaluator(name: str) -> OpFunction | None:
    return _evaluators.get(name)


def has_evaluator(op: Operation) -> bool:
    return op.name in _evaluators


def evaluate_with_numpy(op: Operation, operands: Sequence[Array]) -> list[Array] | None:
    """None leaves the op for run time, which reports a fault only if the op is reached."""
    if (function := _evaluators.get(op.name)) is None:
        return None
    try:
        with np.errstate(all="ignore"):
            returned = function.function(*function.grouped(op, operands), **function.keywords(op))
            pairs = zip(as_results(returned), op.results, strict=True)
            return [np.asarray(array, result.type.dtype) for array, result in pairs]
    except (Invalid, MemoryError, *NUMPY_FAULTS):
        return None


def evaluate(op: Operation, operands: Sequence[Array]) -> list[Array] | None:
    results = evaluate_with_numpy(op, operands)
    if results is None and (fallback := FALLBACK_EVALUATOR.get()):
        return fallback(op, operands)
    return results


def constant_array(value: Value) -> Array | None:
    """The value of a constant op's result. Do not write to it."""
    attribute = constant_attribute(value)
    return attribute.array if isinstance(attribute, DenseElements) else None


def constant_ints(value: Value) -> list[int] | None:
    """A constant's integers, flattened."""
    return flat_ints(constant_array(value))


def flat_ints(array: Array | None) -> list[int] | None:
    """None unless it is an array of integers."""
    return None if array is None or array.dtype.kind not in "iu" else array.ravel().tolist()
