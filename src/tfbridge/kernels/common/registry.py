"""Registering one function as both the NumPy and the JAX kernel of an op."""

from collections.abc import Callable, Collection
from typing import Any, TypeVar

import numpy as np

from tfbridge.ir import Operation
from tfbridge.kernels import jax_registry
from tfbridge.kernels.common.expectations import Tensor
from tfbridge.kernels.numpy_registry import numpy_kernel

F = TypeVar("F", bound=Callable[..., Any])
Register = Callable[[str], Callable[[Any], Any]]
"""One library's decorator for kernels, given an op type."""

_NUMPY = (np.ndarray, np.generic, int, float)


def common_kernel(
    *op_types: str, ignores: Collection[str] = (), when: Callable[[Operation], bool] | None = None
) -> Callable[[F], F]:
    """For a function that gives results of the op's dtypes. `when` is for NumPy alone."""
    for_jax = jax_registry.kernel(*op_types, ignores=ignores)
    for_numpy = numpy_kernel(*op_types, ignores=ignores, when=when)
    return lambda function: for_jax(for_numpy(function))


def namespace(x: Tensor) -> Any:
    """`numpy` or `jax.numpy`, whichever `x` belongs to."""
    return np if isinstance(x, _NUMPY) else x.__array_namespace__()


def check(holds: Tensor, message: str, detail: Tensor = 0) -> None:
    """As `jax_registry.check`. Given NumPy's values, it raises at once."""
    if not isinstance(holds, _NUMPY):
        jax_registry.check(holds, message, detail)
    elif np.count_nonzero(holds) != np.size(holds):
        jax_registry.Check(holds, message, detail).enforce()
