"""Registering host kernels: NumPy functions for the ops that XLA cannot compile."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Sequence
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np

from tfbridge.dialects.tf.calling import Invalid, OpFunction
from tfbridge.ir import Array, Operation
from tfbridge.ir.loading import import_submodules
from tfbridge.kernels.context import HostContext

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_LEADING = ("context", "op")
_kernels: dict[str, HostKernel] = {}


class HostKernel(OpFunction):
    def __init__(self, function: Callable[..., Any], ignores: Collection[str]) -> None:
        names = list(inspect.signature(function).parameters)[: len(_LEADING)]
        self._wanted = [name for name in names if name in _LEADING]
        super().__init__(function, ignores, leading=len(self._wanted))

    def bound(self, op: Operation, context: HostContext) -> Callable[..., Any]:
        """The function with all but its operands filled in."""
        leading = [context if name == "context" else op for name in self._wanted]
        return partial(self.function, *leading, **self.keywords(op))


def host_kernel(*op_types: str, ignores: Collection[str] = ()) -> Callable[[F], F]:
    """Registers a NumPy function as the meaning of an op type, such as `"AsString"`.

    It has the form of `dialects.tf.calling`, after optional first parameters named `context` (the
    model's `HostContext`) and `op`. Operands are arrays, never to be written to: strings are
    object arrays of `bytes`, and a resource or variant holds Python objects (see `boxed`). Results
    are cast to the op's dtypes. It raises `Invalid` for whatever TensorFlow rejects.

    An op that also has a JAX kernel runs by this one whenever it is placed on the host. This
    one may then leave a case to the other, by raising `NotImplementedError`.
    """

    def register(function: F) -> F:
        for op_type in op_types:
            assert f"tf.{op_type}" not in _kernels, f"{op_type} has two host kernels"
            _kernels[f"tf.{op_type}"] = HostKernel(function, ignores)
        return function

    return register


@cache
def host_kernels() -> dict[str, HostKernel]:
    import_submodules("tfbridge.kernels.numpy")
    return _kernels


def boxed(item: object) -> Array:
    """A scalar tensor that holds any Python object, which `.item()` gives back."""
    box = np.empty((), object)
    box[()] = item
    return box


def object_array(items: Sequence[object], shape: Sequence[int] | None = None) -> Array:
    """A tensor of strings or other objects, from its elements in order. By default a vector."""
    array = np.fromiter(items, object, len(items))
    return array if shape is None else array.reshape(shape)


def held(box: Array, kind: type[T], noun: str) -> T:
    """What `boxed` was given. A model may pass a handle of any other kind."""
    if box.ndim or not isinstance(item := box.item(), kind):
        raise Invalid(f"needs {noun}, but is given something else")
    return item
