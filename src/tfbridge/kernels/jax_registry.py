"""Registering fallback kernels, and the run-time checks that they make."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tfbridge.dialects.tf.calling import OpFunction
from tfbridge.dialects.tf.types import element_of
from tfbridge.errors import Error
from tfbridge.ir import Attribute, Capability, Operation, Type
from tfbridge.ir.loading import import_submodules

if TYPE_CHECKING:
    from jax.typing import ArrayLike

F = TypeVar("F", bound=Callable[..., Any])

_kernels: dict[str, OpFunction] = {}
_user_kernels: dict[str, OpFunction] = {}
_declared_results: dict[str, Sequence[Any]] = {}


def kernel(
    *op_types: str,
    ignores: Collection[str] = (),
    also_constant: Callable[[Operation], list[int]] | None = None,
    results: Sequence[Any] = ("T",),
) -> Callable[[F], F]:
    """Registers a JAX function as the meaning of an op type, such as `"Bucketize"`.

    Operands are positional, with a list for each list; one annotated `Const` comes as a NumPy
    array. Attributes are keyword-only, and a function attribute comes as a callable that returns
    a list. An op with an attribute that the function neither takes nor `ignores` is refused.
    Beside those `Const` operands, `also_constant` may number more for a given op.

    For a custom op, which no table describes, `results` gives each result's dtype, or the name of
    the attribute that holds it.
    """

    def register(function: F) -> F:
        is_built_in = getattr(function, "__module__", "").startswith("tfbridge.kernels.")
        for op_type in op_types:
            name = f"tf.{op_type.removeprefix('tf.')}"
            if is_built_in and name in _kernels:
                raise ValueError(f"{name} has two JAX kernels")
            registry = _kernels if is_built_in else _user_kernels
            registry[name] = OpFunction(function, ignores, also_constant=also_constant)
            _declared_results[name] = results
        return function

    return register


@cache
def built_in_kernels() -> dict[str, OpFunction]:
    import_submodules("tfbridge.kernels.jax")
    import_submodules("tfbridge.kernels.common.formulas")
    return _kernels


def user_kernels() -> dict[str, OpFunction]:
    return _user_kernels


def find_kernel(name: str) -> OpFunction | None:
    """A user's kernel goes before ours."""
    return _user_kernels.get(name) or built_in_kernels().get(name)


def custom_op_results(op_type: str, attributes: Mapping[str, Attribute]) -> list[Type] | None:
    """The element types that a user's kernel declares for a node of a custom op."""
    if f"tf.{op_type}" not in _user_kernels:
        return None
    declared = _declared_results[f"tf.{op_type}"]
    for name in declared:
        if isinstance(name, str) and not isinstance(attributes.get(name), Type):
            raise Error(
                f"the custom op {op_type} has no type attribute '{name}'; "
                f'give its dtypes, as in kernel("{op_type}", results=[numpy.float32])'
            )
    return [attributes[each] if isinstance(each, str) else element_of(each) for each in declared]


class Check(NamedTuple):
    """A condition that a kernel needs to hold at run time."""

    holds: ArrayLike
    message: str
    detail: ArrayLike


_CHECKS = Capability[list[Check] | None]("checks", None)


def check(holds: ArrayLike, message: str, detail: ArrayLike = 0) -> None:
    """Makes the call fail unless every element of `holds` is true.

    `message` continues "'tf.Op' ...". A `{}` in it shows the integer `detail`, which broadcasts
    against `holds`, at an element that fails. The kernel still runs to its end, so it must
    be safe on bad values. Call this from the kernel itself, not from inside a JAX loop or `vmap`.
    """
    if (checks := _CHECKS.get()) is not None:
        checks.append(Check(holds, message, detail))


@contextlib.contextmanager
def collecting_checks() -> Iterator[list[Check]]:
    checks: list[Check] = []
    with _CHECKS.provided(checks):
        yield checks
