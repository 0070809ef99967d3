"""The buffers of tensor lists whose sizes are open, while a function is traced.

A list seldom states its batch size, so its buffer takes that from the first item written to it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tfbridge.dialects.tf.calling import NotSupported
from tfbridge.dialects.tfbridge import BUFFER, FIT_BUFFER, RESIZE_BUFFER
from tfbridge.ir import Operation, Type
from tfbridge.kernels.common.expectations import shown


@dataclass(frozen=True)
class Unwritten:
    """A buffer of zeros, with None for each size that is not known yet."""

    shape: tuple[Any, ...]
    dtype: np.dtype[Any]


def is_on_buffer(op: Operation, operands: Sequence[Any]) -> bool:
    return op.name in (BUFFER, FIT_BUFFER, RESIZE_BUFFER) or any(
        isinstance(x, Unwritten) for x in operands
    )


def run_on_buffer(op: Operation, operands: Sequence[Any]) -> list[Any]:
    if op.name == BUFFER:
        return [_new_buffer(op, *operands)]
    if op.name == RESIZE_BUFFER:
        return [_resized(operands[0], _known(operands[1]))]
    if op.name == FIT_BUFFER:
        buffer, rows = operands
        if not isinstance(rows, Unwritten) and buffer.shape[0] is not None:
            return [with_shape(buffer, (buffer.shape[0], *rows.shape[1:]))]
    elif op.name in ("tf.Identity", "tf.ZerosLike"):
        return list(operands)
    raise unknown_shape()


def unknown_shape() -> NotSupported:
    return NotSupported("uses a list before anything is written that shows its elements' shape")


def placeholder(shape: tuple[Any, ...] | None, type: Type) -> Unwritten | jax.Array:
    """A value of which only the shape matters. With none, it is an unwritten buffer."""
    return (
        Unwritten(type.shape or (), type.dtype) if shape is None else jnp.zeros(shape, type.dtype)
    )


def with_shape(value: Any, shape: tuple[Any, ...]) -> Any:
    """The value, which must have this shape if it has one yet."""
    pairs = zip(value.shape, shape, strict=False)
    if len(value.shape) != len(shape) or any(a is not None and a != b for a, b in pairs):
        raise NotSupported(f"needs one shape, but has {shown(value.shape)} and {shown(shape)}")
    return jnp.zeros(shape, value.dtype) if isinstance(value, Unwritten) else value


def _known(length: Any) -> Any:
    if not isinstance(length, np.ndarray):
        raise NotSupported("is for a list whose length depends on the data")
    return length.item()


def _resized(buffer: Any, capacity: Any) -> Any:
    if isinstance(buffer, Unwritten):
        return Unwritten((capacity, *buffer.shape[1:]), buffer.dtype)
    amounts = [(0, capacity - buffer.shape[0], 0), *[(0, 0, 0)] * (buffer.ndim - 1)]
    return jax.lax.pad(buffer, jnp.zeros((), buffer.dtype), amounts)


def _new_buffer(op: Operation, capacity: Any, item_shape: Any = None) -> Unwritten | jax.Array:
    type = op.result.type
    assert type.shape is not None
    is_stated = isinstance(item_shape, np.ndarray) and item_shape.shape == (len(type.shape) - 1,)
    stated = [
        _known(capacity) if type.shape[0] is None else -1,
        *(item_shape.tolist() if is_stated else [-1] * (len(type.shape) - 1)),
    ]
    shape = tuple(
        size if fixed is None and size != -1 else fixed
        for fixed, size in zip(type.shape, stated, strict=True)
    )
    is_known = all(size is not None for size in shape)
    return jnp.zeros(shape, type.dtype) if is_known else Unwritten(shape, type.dtype)
