"""Running one op on the host: by its host kernel, else its evaluator, else its JAX kernel."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from tfbridge.dialects.tf.calling import NUMPY_FAULTS, Invalid
from tfbridge.dialects.tf.evaluation import find_evaluator
from tfbridge.ir import Array, Operation
from tfbridge.kernels.compiled_kernel import CompiledKernel
from tfbridge.kernels.context import HostContext
from tfbridge.kernels.jax_registry import find_kernel, user_kernels
from tfbridge.kernels.numpy_registry import (
    Known,
    Runner,
    casting_results,
    find_numpy_kernel,
    regrouping_operands,
)
from tfbridge.kernels.shortcuts import shortcut_for


def runs_in_numpy(op: Operation) -> bool:
    is_ours = op.name not in user_kernels()
    return is_ours and (bool(find_numpy_kernel(op) or find_evaluator(op.name)))


def can_run(op: Operation) -> bool:
    return runs_in_numpy(op) or find_kernel(op.name) is not None


def runner_for(op: Operation, context: HostContext, known: Known) -> Runner:
    """Everything that does not depend on the operands is looked up here, once."""
    general = _general(op, context, known)
    if (shortcut := shortcut_for(op, known)) is None:
        return general
    dtype = op.result.type.dtype

    def run(*operands: Array) -> Any:
        try:
            return np.asarray(shortcut(*operands), dtype)
        except NUMPY_FAULTS:
            return general(*operands)

    return run


def _general(op: Operation, context: HostContext, known: Known) -> Runner:
    if op.name in user_kernels():
        return _compiled(op)
    try:
        if kernel := find_numpy_kernel(op):
            quick = kernel.plan(op, context, known)
            return _or_compiled(op, quick, (NotImplementedError,))
        if evaluator := find_evaluator(op.name):
            bound = partial(evaluator.function, **evaluator.keywords(op))
            quick = casting_results(op, regrouping_operands(op, evaluator, bound))
            return _or_compiled(op, quick, (Invalid, *NUMPY_FAULTS))
    except Invalid as fault:
        if not _has_numeric_kernel(op):
            return partial(_fail, str(fault))
    return _compiled(op)


def _compiled(op: Operation) -> Runner:
    kernel = find_kernel(op.name)
    if kernel is None:
        return partial(_fail, "cannot run on the host")
    return casting_results(op, CompiledKernel(op, kernel))


def _fail(message: str, *operands: Array) -> None:
    raise Invalid(message)


def _has_numeric_kernel(op: Operation) -> bool:
    types = (*op.operand_types, *op.result_types)
    return all(each.dtype != object for each in types) and find_kernel(op.name) is not None


def _or_compiled(op: Operation, quick: Runner, declines: tuple[type[Exception], ...]) -> Runner:
    """The JAX kernel covers what NumPy's does not, and else has the last word on what is wrong."""
    if not _has_numeric_kernel(op):
        return quick
    compiled = _compiled(op)

    def run(*operands: Array) -> Any:
        try:
            return quick(*operands)
        except declines:
            return compiled(*operands)

    return run
