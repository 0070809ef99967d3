"""What kernels expect of their operands' shapes. Each function raises `Invalid`."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from tfbridge.dialects.tf import Invalid
from tfbridge.dialects.tf.dimensions import broadcast, check_least_rank, check_rank, static

Tensor: TypeAlias = Any
"""A NumPy array, a JAX array or a tracer."""


def expect(holds: object, message: str) -> None:
    """For shapes, attributes and NumPy values. `message` continues "'tf.Op' ..."."""
    if not holds:
        raise Invalid(message)


def shown(shape: Sequence[int]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def expect_rank_in(x: Tensor, name: str, *ranks: int) -> None:
    check_rank(x.shape, name, *ranks)


def expect_rank(x: Tensor, rank: int, name: str) -> None:
    check_rank(x.shape, name, rank)


def expect_least_rank(x: Tensor, rank: int, name: str) -> None:
    check_least_rank(x.shape, name, rank)


def expect_shape(x: Tensor, shape: Sequence[int], name: str) -> None:
    if x.shape != tuple(shape):
        raise Invalid(f"needs {name} of shape {list(shape)}, not {list(x.shape)}")


def expect_shape_in(x: Tensor, name: str, *shapes: Sequence[int]) -> None:
    if x.shape not in map(tuple, shapes):
        wanted = " or ".join(map(shown, shapes))
        raise Invalid(f"needs {name} of shape {wanted}, not {shown(x.shape)}")


def expect_one_shape(values: Sequence[Tensor]) -> None:
    for value in values:
        expect_shape(value, values[0].shape, "all operands")


def common_shape(*shapes: Sequence[int]) -> tuple[int, ...]:
    """The shape that they broadcast to."""
    return static(broadcast(*map(tuple, shapes)))
