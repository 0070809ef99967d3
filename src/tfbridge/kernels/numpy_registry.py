"""The registry of NumPy kernels, which fold constants, prepare weights and run in the executor."""

from __future__ import annotations

import importlib
import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache, partial
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tfbridge.dialects.tf.calling import Invalid, OpFunction, as_results
from tfbridge.dialects.tf.types import is_reference
from tfbridge.ir import Array, Operation, to_bytes
from tfbridge.ir.loading import read_source, submodules
from tfbridge.kernels.user_registry import user_kernels

if TYPE_CHECKING:  # It loads protobuf, which folding has no need of.
    from tfbridge.kernels.context import HostContext

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

Runner = Callable[..., Any]
"""Takes an array for each operand. Returns an op's one result, or else a sequence of them."""
Known = Sequence[Array | None]
"""An array for each operand that is a constant, and None for the others."""

# The commonest come first, so that a plain network never loads the others.
_FAMILIES = (
    *("numpy.elementwise", "numpy.matrices", "numpy.arrays", "numpy.reducing", "numpy.networks"),
    *("common.formulas", "numpy.state", "numpy.images", "numpy.random", "numpy"),
)
_LEADING = ("context", "op", "known")
_kernels: dict[str, NumpyKernel] = {}


class NumpyKernel(OpFunction):
    """A registered function, and which ops of its type it takes."""

    def __init__(
        self,
        function: Callable[..., Any],
        ignores: Collection[str],
        when: Callable[[Operation], bool] | None,
    ) -> None:
        names = _first_parameters(function)
        self._wanted = [name for name in names if name in _LEADING]
        self._when = when
        self.needs_context = "context" in self._wanted
        super().__init__(function, ignores, leading=len(self._wanted))

    def takes(self, op: Operation) -> bool:
        return (self._when is None or self._when(op)) and self.unread_attribute(op) is None

    def plan(self, op: Operation, context: HostContext | None, known: Known) -> Runner:
        """Does, once, all the work that does not depend on the operands that vary."""
        given = {"context": context, "op": op, "known": known}
        bound = partial(self.function, *[given[name] for name in self._wanted], **self.keywords(op))
        if "known" in self._wanted:
            planned: Runner = bound()
            return planned
        return casting_results(op, _regrouping_operands(op, self, bound))


def _first_parameters(function: Callable[..., Any]) -> Sequence[str]:
    if inspect.isfunction(function) and not hasattr(function, "__wrapped__"):  # Far quicker.
        code = function.__code__
        return code.co_varnames[: min(code.co_argcount, len(_LEADING))]
    return list(inspect.signature(function).parameters)[: len(_LEADING)]


def _regrouping_operands(op: Operation, form: OpFunction, function: Runner) -> Runner:
    groups = form.grouped(op, range(len(op.operands)))
    if not any(isinstance(each, list) for each in groups):
        return function
    return lambda *operands: function(
        *[operands[at] if type(at) is int else [operands[n] for n in at] for at in groups]
    )


def casting_results(op: Operation, function: Runner) -> Runner:
    dtypes = [np.dtype(object) if is_reference(each) else each.dtype for each in op.result_types]
    if len(dtypes) != 1:
        return lambda *operands: [
            np.asarray(*pair) for pair in zip(as_results(function(*operands)), dtypes, strict=True)
        ]
    (dtype,) = dtypes

    def run(*operands: Array) -> Array:
        if isinstance(result := function(*operands), (list, tuple)):
            (result,) = as_results(result)
        return np.asarray(result, dtype)

    return run


def numpy_kernel(
    *op_types: str,
    ignores: Collection[str] = (),
    when: Callable[[Operation], bool] | None = None,
) -> Callable[[F], F]:
    """Registers a NumPy function as the meaning of an op type, such as `"AsString"`.

    It has the form of `dialects.tf.calling`, after optional first parameters named `context` (the
    model's `HostContext`) and `op`. Operands are arrays, never to be written to: strings are
    object arrays of `bytes`, and a resource or variant holds Python objects (see `boxed`). Results
    may be views, and are cast to the op's dtypes.

    A function whose first parameters include `known` is a planner: it takes no operands, is called
    once for an op, and returns its `Runner`, whose results must be arrays of the op's dtypes.

    `when` says, from dtypes and attributes, which ops it takes; the JAX kernel has the others.
    For those it gives TensorFlow's answer, or raises `Invalid` for what TensorFlow rejects.
    """

    def register(function: F) -> F:
        for op_type in op_types:
            if f"tf.{op_type}" in _kernels:
                raise ValueError(f"{op_type} already has a NumPy kernel")
            _kernels[f"tf.{op_type}"] = NumpyKernel(function, ignores, when)
        return function

    return register


def numpy_kernels() -> dict[str, NumpyKernel]:
    for module in _modules():
        importlib.import_module(module)
    return _kernels


@cache
def numpy_kernel_named(name: str) -> NumpyKernel | None:
    """Loads modules of kernels until one has it, the likeliest first."""
    if not name.startswith("tf."):
        return None
    if name not in _kernels:
        for module in _likely_homes(to_bytes(name.removeprefix("tf."))):
            importlib.import_module(module)
            if name in _kernels:
                break
    return _kernels.get(name)


def _likely_homes(op_type: bytes) -> Iterator[str]:
    """The modules that quote it, alone or in a list of words; those that mention it; and all."""
    for form in (b'"%s"', b'"%s ', b' %s"', b"%s"):
        yield from (module for module, text in _sources().items() if form % op_type in text)
    yield from _sources()


@cache
def _sources() -> dict[str, bytes]:
    """Reading them all takes far less time than importing them does."""
    return {module: read_source(path) for module, path in _modules().items()}


def _modules() -> dict[str, str]:
    families = (submodules(f"tfbridge.kernels.{each}") for each in _FAMILIES)
    return {module: path for each in families for module, path in each.items()}


def find_numpy_kernel(op: Operation) -> NumpyKernel | None:
    """The kernel that takes this op. A user's kernel goes before ours."""
    kernel = None if op.name in user_kernels() else numpy_kernel_named(op.name)
    return kernel if kernel and kernel.takes(op) else None


def decoder(constant: Array | None, decode: Callable[[Array], T]) -> Callable[[Array], T]:
    """For a planner: `decode`, which for a constant operand is called only now."""
    if constant is None:
        return decode
    value = decode(constant)
    return lambda _: value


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
