"""Running one op on the host: by its host kernel, else its evaluator, else its JAX kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tfbridge.dialects.tf.calling import NUMPY_FAULTS, Invalid, OpFunction, as_results
from tfbridge.dialects.tf.evaluation import find_evaluator
from tfbridge.ir import Array, Operation
from tfbridge.kernels.compiled_kernel import CompiledKernel
from tfbridge.kernels.context import HostContext
from tfbridge.kernels.jax_registry import find_kernel, user_kernels
from tfbridge.kernels.numpy_registry import host_kernels

Runner = Callable[..., Any]
"""Takes an array for each operand, and returns what a kernel does."""


def runs_in_numpy(op: Operation) -> bool:
    is_ours = op.name not in user_kernels()
    return is_ours and (op.name in host_kernels() or find_evaluator(op.name) is not None)


def can_run(op: Operation) -> bool:
    return runs_in_numpy(op) or find_kernel(op.name) is not None


def runner_for(op: Operation, context: HostContext) -> Runner:
    """Everything that does not depend on the operands is looked up here, once."""
    if op.name in user_kernels():
        return _compiled(op)
    try:
        if kernel := host_kernels().get(op.name):
            quick = _taking_operands(op, kernel, kernel.bound(op, context))
            return _or_compiled(op, quick, (NotImplementedError,))
        if evaluator := find_evaluator(op.name):
            bound = partial(evaluator.function, **evaluator.keywords(op))
            quick = _taking_operands(op, evaluator, bound)
            return _or_compiled(op, quick, (Invalid, *NUMPY_FAULTS))
    except Invalid as fault:
        if not _has_numeric_kernel(op):
            return partial(_fail, str(fault))
    return _compiled(op)


def _compiled(op: Operation) -> Runner:
    kernel = find_kernel(op.name)
    return CompiledKernel(op, kernel) if kernel else partial(_fail, "cannot run on the host")


def _fail(message: str, *operands: Array) -> None:
    raise Invalid(message)


def _has_numeric_kernel(op: Operation) -> bool:
    types = (*op.operand_types, *op.result_types)
    return all(each.dtype != object for each in types) and find_kernel(op.name) is not None


def _taking_operands(op: Operation, form: OpFunction, function: Runner) -> Runner:
    groups = form.grouped(op, range(len(op.operands)))
    if not any(isinstance(each, list) for each in groups):
        return function

    def regrouped(*operands: Array) -> Any:
        return function(
            *[operands[at] if type(at) is int else [operands[n] for n in at] for at in groups]
        )

    return regrouped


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


def as_tensors(returned: Any, dtypes: Sequence[np.dtype[Any]]) -> list[Array]:
    return [np.asarray(*pair) for pair in zip(as_results(returned), dtypes, strict=True)]
