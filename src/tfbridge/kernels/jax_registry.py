"""Registering fallback kernels, and the run-time checks that they make."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from tfbridge.dialects.tf.calling import Invalid, OpFunction
from tfbridge.ir import Capability, Operation
from tfbridge.ir.loading import import_submodules
from tfbridge.kernels.user_registry import user_kernels

F = TypeVar("F", bound=Callable[..., Any])

_kernels: dict[str, OpFunction] = {}


def kernel(
    *op_types: str,
    ignores: Collection[str] = (),
    also_constant: Callable[[Operation], list[int]] | None = None,
) -> Callable[[F], F]:
    """Registers a JAX function as the meaning of an op type, such as `"Bucketize"`.

    Operands are positional, with a list for each list; one annotated `Const` comes as a NumPy
    array. Attributes are keyword-only, and a function attribute comes as a callable that returns
    a list. An op with an attribute that the function neither takes nor `ignores` is refused.
    Beside those `Const` operands, `also_constant` may number more for a given op.
    """

    def register(function: F) -> F:
        for op_type in op_types:
            if (name := f"tf.{op_type}") in _kernels:
                raise ValueError(f"{name} has two JAX kernels")
            _kernels[name] = OpFunction(function, ignores, also_constant=also_constant)
        return function

    return register


@cache
def built_in_kernels() -> dict[str, OpFunction]:
    import_submodules("tfbridge.kernels.jax")
    import_submodules("tfbridge.kernels.common.formulas")
    return _kernels


def find_kernel(name: str) -> OpFunction | None:
    """A user's kernel goes before ours, and one for the host leaves the op with none in JAX."""
    if own := user_kernels().get(name):
        return None if own.on_host else own
    return built_in_kernels().get(name)


class Check(NamedTuple):
    """A condition that a kernel needs to hold at run time."""

    holds: Any
    message: str
    detail: Any

    def enforce(self) -> None:
        """For one whose values are known: raises `Invalid` unless it holds."""
        holds, detail = np.broadcast_arrays(self.holds, self.detail)
        if not holds.all():
            raise Invalid(self.message.replace("{}", str(detail[holds == 0].min())))


_CHECKS = Capability[list[Check] | None]("checks", None)


def check(holds: Any, message: str, detail: Any = 0) -> None:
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
