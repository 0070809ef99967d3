"""Running one op in the executor: by its NumPy kernel or, where none takes it, its JAX kernel."""

from functools import partial

from tfbridge.dialects.tf.calling import Invalid, NotSupported
from tfbridge.ir import Array, Operation
from tfbridge.kernels.compiled_kernel import CompiledKernel
from tfbridge.kernels.context import HostContext
from tfbridge.kernels.jax_registry import find_kernel
from tfbridge.kernels.numpy_registry import (
    Known,
    Runner,
    casting_results,
    find_numpy_kernel,
    numpy_kernel_named,
)


def runs_in_numpy(op: Operation) -> bool:
    """Never imports JAX."""
    return find_numpy_kernel(op) is not None


def can_run(op: Operation) -> bool:
    """Whether the op's type has a kernel, which either runs the op or says what it lacks."""
    return bool(numpy_kernel_named(op.name) or find_kernel(op.name))


def runner_for(op: Operation, context: HostContext, known: Known) -> Runner:
    """Everything that does not depend on the operands that vary is done here, once."""
    try:
        if kernel := find_numpy_kernel(op):
            return kernel.plan(op, context, known)
        if fallback := find_kernel(op.name):
            return casting_results(op, CompiledKernel(op, fallback))
        if declining := numpy_kernel_named(op.name):
            declining.keywords(op)  # Names an attribute that stands in the way.
        raise NotSupported("has no kernel for these types and attributes")
    except Invalid as fault:  # It is a fault only if the op is reached.
        return partial(_fail, type(fault), str(fault))


def _fail(kind: type[Invalid], message: str, *operands: Array) -> None:
    raise kind(message)
