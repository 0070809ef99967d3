"""The kernels that users register, in JAX or for the host."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

from tfbridge.dialects.tf.calling import OpFunction
from tfbridge.dialects.tf.types import element_of
from tfbridge.errors import Error
from tfbridge.ir import Attribute, Operation, Type

F = TypeVar("F", bound=Callable[..., Any])

_kernels: dict[str, UserKernel] = {}


class UserKernel(OpFunction):
    """A user's function, where it runs, and what it declares of a custom op's results."""

    results: Sequence[Any]
    on_host: bool


def kernel(
    *op_types: str,
    host: bool = False,
    results: Sequence[Any] = ("T",),
    ignores: Collection[str] = (),
    also_constant: Callable[[Operation], list[int]] | None = None,
) -> Callable[[F], F]:
    """Registers a function as the meaning of an op type, such as `"Bucketize"`.

    Operands are positional, with a list for each list. Attributes are keyword-only. An op with an
    attribute that the function neither takes nor `ignores` is refused.

    By default it is a JAX function, and XLA compiles it. An operand annotated `Const` then comes as
    a NumPy array, and `also_constant` may number more such for a given op. A function attribute
    comes as a callable that returns a list.

    With `host`, it is called on NumPy arrays each time that the op runs. It can then take and give
    strings, which are object arrays of `bytes`, and give results of any shape.

    For a custom op, which no table describes, `results` gives each result's dtype, or the name of
    the attribute that holds it.
    """

    def register(function: F) -> F:
        for op_type in op_types:
            entry = UserKernel(function, ignores, also_constant=also_constant)
            entry.results, entry.on_host = results, host
            _kernels[f"tf.{op_type.removeprefix('tf.')}"] = entry
        return function

    return register


def user_kernels() -> dict[str, UserKernel]:
    return _kernels


def user_host_kernel(name: str) -> UserKernel | None:
    found = _kernels.get(name)
    return found if found and found.on_host else None


def how_to_register(name: str) -> str:
    """The advice of an error about a numeric op that has no kernel."""
    return (
        f'tfbridge.kernel("{name.removeprefix("tf.")}") registers a JAX kernel of your own; '
        "with host=True it is in NumPy, and its results may have any shape"
    )


def custom_op_results(op_type: str, attributes: Mapping[str, Attribute]) -> list[Type] | None:
    """The element types that a user's kernel declares for a node of a custom op."""
    if (found := _kernels.get(f"tf.{op_type}")) is None:
        return None
    for name in found.results:
        if isinstance(name, str) and not isinstance(attributes.get(name), Type):
            raise Error(
                f"the custom op {op_type} has no type attribute '{name}'; "
                f'give its dtypes, as in kernel("{op_type}", results=[numpy.float32, bytes])'
            )
    return [attributes[n] if isinstance(n, str) else element_of(n) for n in found.results]
