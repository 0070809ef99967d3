"""Running one op by a user's host kernel, whose results are checked before anything trusts them."""

from typing import Any

import numpy as np

from tfbridge.dialects.tf.calling import NotSupported, OpFunction
from tfbridge.dialects.tf.dimensions import spell
from tfbridge.dialects.tf.types import string
from tfbridge.errors import plural
from tfbridge.ir import Array, Operation, Type
from tfbridge.ir.types import shapes_compatible
from tfbridge.kernels.jax_registry import collecting_checks


class HostKernel:
    """A user's host kernel, bound to an op. It gives results that fit the op's types."""

    def __init__(self, op: Operation, kernel: OpFunction) -> None:
        self._op, self._kernel, self._keywords = op, kernel, kernel.keywords(op)

    def __call__(self, *operands: Array) -> list[Array]:
        arguments = self._kernel.grouped(self._op, list(map(_read_only, operands)))
        with collecting_checks() as checks:
            returned = self._kernel.function(*arguments, **self._keywords)
        for check in checks:
            check.enforce()
        types = self._op.result_types
        results = _listed(returned, len(types))
        if len(results) != len(types):
            given = plural(len(results), "result")
            raise NotSupported(f"has a kernel that gave {given}, where the op has {len(types)}")
        return [_fitted(*pair) for pair in zip(results, types, strict=True)]


def _read_only(operand: Array) -> Array:
    """It may be a variable's value, a constant or the caller's input."""
    view = operand.view()
    view.flags.writeable = False
    return view


def _listed(returned: Any, count: int) -> list[Any]:
    """A list is the elements of an only result, such as a list of words."""
    if returned is None:
        return []
    is_several = isinstance(returned, tuple) or (isinstance(returned, list) and count != 1)
    return list(returned) if is_several else [returned]


def _as_bytes(item: object) -> bytes:
    if not isinstance(item, (str, bytes)):
        raise NotSupported(f"has a kernel that gave {type(item).__name__} for a string")
    return item.encode() if isinstance(item, str) else bytes(item)


def _fitted(result: Any, type: Type) -> Array:
    """A copy, since the kernel may keep its array and change it later."""
    array = np.array(result, type.dtype)
    if type.element is string:
        array = np.fromiter(map(_as_bytes, array.flat), object, array.size).reshape(array.shape)
    if not shapes_compatible(array.shape, type.shape):
        shapes = f"{spell(array.shape)}, not {spell(type.shape)}"
        raise NotSupported(f"has a kernel that gave the shape {shapes}")
    return array
