"""Registering one function as both the NumPy and the JAX kernel of an op."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar

from tfbridge.ir import Operation
from tfbridge.kernels.common.expectations import Tensor
from tfbridge.kernels.jax_registry import kernel
from tfbridge.kernels.numpy_registry import numpy_kernel

F = TypeVar("F", bound=Callable[..., Any])


def common_kernel(
    *op_types: str, ignores: Collection[str] = (), when: Callable[[Operation], bool] | None = None
) -> Callable[[F], F]:
    """For a function that makes no check of values, and gives results of the op's dtypes."""
    for_jax = kernel(*op_types, ignores=ignores)
    for_numpy = numpy_kernel(*op_types, ignores=ignores, when=when)
    return lambda function: for_jax(for_numpy(function))


def namespace(x: Tensor) -> Any:
    """`numpy` or `jax.numpy`, whichever `x` belongs to."""
    return x.__array_namespace__()
