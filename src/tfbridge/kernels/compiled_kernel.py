"""Running one op by its JAX kernel, for folding and for the host. JAX loads at the first call."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from tfbridge.dialects.tf.calling import NotSupported, OpFunction
from tfbridge.dialects.tf.types import type_of
from tfbridge.forks import lost_xla_error, xla_is_lost
from tfbridge.ir import Array, DenseElements, Operation, TensorType
from tfbridge.kernels.jax_registry import Check, collecting_checks
from tfbridge.kernels.user_registry import user_kernels
from tfbridge.kernels.xla_options import compiler_options

_PROGRAMS_KEPT = 32


class CompiledKernel:
    """An op's JAX kernel, compiled alone for each set of shapes and constant operands."""

    def __init__(self, op: Operation, kernel: OpFunction) -> None:
        self._op = op
        self._kernel = kernel
        self._program = lru_cache(_PROGRAMS_KEPT)(self._stage)

    def __call__(self, *operands: Array) -> list[Array]:
        """Raises `Invalid` for the first check that fails."""
        dtypes = [each.dtype for each in operands] + [each.dtype for each in self._op.result_types]
        if any(each.hasobject for each in dtypes):
            is_users = self._op.name in user_kernels()
            advice = " by a JAX kernel; register yours with host=True" if is_users else ""
            raise NotSupported(f"is not supported on strings, variants or handles{advice}")
        if xla_is_lost():
            raise lost_xla_error(f"'{self._op.name}' has no NumPy kernel for these operands")
        import jax

        from tfbridge.kernels.tracing import kernel_faults, kernel_settings

        constant = self._kernel.constant_operands(self._op)
        known = [
            DenseElements(each.copy(), type_of(each)) if number in constant else type_of(each)
            for number, each in enumerate(operands)
        ]
        program, messages = self._program(*known)
        with kernel_settings(), kernel_faults():
            results, outcomes = jax.device_get(program(*operands))
        for message, (holds, detail) in zip(messages, outcomes, strict=True):
            Check(holds, message, detail).enforce()
        return list(results)

    def _stage(
        self, *known: TensorType | DenseElements
    ) -> tuple[Callable[..., Any], Sequence[str]]:
        """The messages of the checks are filled in by the program's first call."""
        import jax

        from tfbridge.kernels.interpreter import call_kernel

        messages: list[str] = []

        def function(*staged: jax.Array) -> Any:
            pairs = zip(known, staged, strict=True)
            operands = [k.array if isinstance(k, DenseElements) else each for k, each in pairs]
            with collecting_checks() as checks:
                results = call_kernel(self._op, self._kernel, operands)
            messages[:] = [check.message for check in checks]
            return results, [(check.holds, check.detail) for check in checks]

        return jax.jit(
            function, compiler_options={**compiler_options(None, jax.default_backend())}
        ), messages
