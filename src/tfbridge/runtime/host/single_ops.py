"""Running one op on the host: by its host kernel, else its evaluator, else its JAX kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from tfbridge.dialects.tf.calling import NUMPY_FAULTS, Invalid, OpFunction, as_results
from tfbridge.dialects.tf.evaluation import find_evaluator
from tfbridge.dialects.tf.types import type_of
from tfbridge.ir import Array, DenseElements, Operation
from tfbridge.legalize.kernel_registry import collecting_checks, find_kernel, user_kernels
from tfbridge.runtime.host.context import HostContext
from tfbridge.runtime.host.registry import host_kernels

Runner = Callable[..., Any]
"""Takes an array for each operand, and returns what a kernel does."""

_PROGRAMS_KEPT = 32


def runs_in_numpy(op: Operation) -> bool:
    is_ours = op.name not in user_kernels()
    return is_ours and (op.name in host_kernels() or find_evaluator(op.name) is not None)


def can_run(op: Operation) -> bool:
    return runs_in_numpy(op) or find_kernel(op.name) is not None


def runner_for(op: Operation, context: HostContext) -> Runner:
    """Everything that does not depend on the operands is looked up here, once."""
    if op.name in user_kernels():
        return _Compiled(op)
    try:
        if kernel := host_kernels().get(op.name):
            quick = _taking_operands(op, kernel, kernel.bound(op, context))
            return _or_compiled(op, quick, (NotImplementedError,))
        if evaluator := find_evaluator(op.name):
            bound = partial(evaluator.function, **evaluator.keywords(op))
            return _or_compiled(
                op, _taking_operands(op, evaluator, bound), (Invalid, *NUMPY_FAULTS)
            )
    except Invalid as fault:
        if not _has_numeric_kernel(op):
            return partial(_fail, str(fault))
    return _Compiled(op) if find_kernel(op.name) else partial(_fail, "cannot run on the host")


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
    compiled = _Compiled(op)

    def run(*operands: Array) -> Any:
        try:
            return quick(*operands)
        except declines:
            return compiled(*operands)

    return run


class _Compiled:
    """An op's JAX kernel, compiled alone for each set of shapes and constant operands."""

    def __init__(self, op: Operation) -> None:
        self._op = op
        kernel = find_kernel(op.name)
        assert kernel is not None
        self._kernel = kernel
        self._program = lru_cache(_PROGRAMS_KEPT)(self._stage)

    def __call__(self, *operands: Array) -> list[Array]:
        import jax

        from tfbridge.legalize.tracing import kernel_faults, kernel_settings

        if any(each.dtype == object for each in operands):
            raise Invalid("is not supported on strings, variants or handles")
        constant = self._kernel.constant_operands(self._op)
        known = [
            DenseElements(each.copy(), type_of(each)) if number in constant else type_of(each)
            for number, each in enumerate(operands)
        ]
        program, messages = self._program(*known)
        with kernel_settings(), kernel_faults():
            results, outcomes = jax.device_get(program(*operands))
        for message, (holds, detail) in zip(messages, outcomes, strict=True):
            if not holds.all():
                raise Invalid(message.replace("{}", str(detail[~holds].min())))
        return as_results(results)

    def _stage(self, *known: object) -> tuple[Runner, Sequence[str]]:
        import jax

        from tfbridge.legalize.interpreter import call_kernel

        messages: list[str] = []

        def function(*staged: jax.Array) -> Any:
            pairs = zip(known, staged, strict=True)
            operands = [k.array if isinstance(k, DenseElements) else each for k, each in pairs]
            with collecting_checks() as checks:
                results = call_kernel(self._op, self._kernel, operands)
            messages[:] = [check.message for check in checks]
            return results, [jax.numpy.broadcast_arrays(c.holds, c.detail) for c in checks]

        return jax.jit(function), messages


def as_tensors(returned: Any, dtypes: Sequence[np.dtype[Any]]) -> list[Array]:
    return [np.asarray(*pair) for pair in zip(as_results(returned), dtypes, strict=True)]
