"""Running one op in the executor: by a user's kernel, else by ours in NumPy, else in JAX."""

from functools import partial

from tfbridge.dialects.tf.calling import Invalid, NotSupported
from tfbridge.ir import Array, Operation
from tfbridge.kernels.compiled_kernel import CompiledKernel
from tfbridge.kernels.context import HostContext
from tfbridge.kernels.host_kernel import HostKernel
from tfbridge.kernels.jax_registry import find_kernel
from tfbridge.kernels.numpy_registry import (
    Known,
    Runner,
    casting_results,
    find_numpy_kernel,
    numpy_kernel_named,
)
from tfbridge.kernels.user_registry import user_host_kernel, user_kernels


def runs_in_numpy(op: Operation) -> bool:
    """Never imports JAX."""
    return bool(user_host_kernel(op.name) or find_numpy_kernel(op))


def can_run(op: Operation) -> bool:
    """Whether the op's type has a kernel, which either runs the op or says what it lacks."""
    return bool(op.name in user_kernels() or numpy_kernel_named(op.name) or find_kernel(op.name))


def runner_for(op: Operation, context: HostContext, known: Known) -> Runner:
    """Everything that does not depend on the operands that vary is done here, once."""
    try:
        if own := user_host_kernel(op.name):
            return casting_results(op, HostKernel(op, own))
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
