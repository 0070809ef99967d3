"""Tracing an unexpected exception back to the model."""

from collections.abc import Callable

from tfbridge.errors import Error
from tfbridge.ir import Operation, verify


def explain(fault: Exception, import_module: Callable[[], Operation]) -> None:
    """Raises an `Error` if the model is the cause. It returns if the fault is ours, or a user's.

    Passes assume valid IR. An imported graph is verified only now, since that takes time, and the
    dialect's rules are stricter than TensorFlow's kernels.
    """
    if isinstance(fault, MemoryError):
        raise Error(f"the model needs more memory than there is: {fault}") from None
    if isinstance(fault, RecursionError):
        raise Error("the model nests its functions or its control flow too deeply") from None
    verify(import_module())
