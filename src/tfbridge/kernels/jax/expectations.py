"""What kernels expect of their operands' shapes. Each function raises `Invalid`."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp

from tfbridge.dialects.tf import Invalid
from tfbridge.dialects.tf.dimensions import check_least_rank, check_rank
from tfbridge.ir import Array


def expect(holds: object, message: str) -> None:
    """For what is known at compile time. `message` continues "'tf.Op' ..."."""
    if not holds:
        raise Invalid(message)


def shown(shape: Sequence[int]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def expect_rank_in(x: jax.Array | Array, name: str, *ranks: int) -> None:
    check_rank(x.shape, name, *ranks)


def expect_rank(x: jax.Array | Array, rank: int, name: str) -> None:
    check_rank(x.shape, name, rank)


def expect_least_rank(x: jax.Array, rank: int, name: str) -> None:
    check_least_rank(x.shape, name, rank)


def expect_shape(x: jax.Array | Array, shape: Sequence[int], name: str) -> None:
    if x.shape != tuple(shape):
        raise Invalid(f"needs {name} of shape {list(shape)}, not {list(x.shape)}")


def expect_shape_in(x: jax.Array | Array, name: str, *shapes: Sequence[int]) -> None:
    message = f"needs {name} of shape {' or '.join(map(shown, shapes))}, not {shown(x.shape)}"
    expect(x.shape in map(tuple, shapes), message)


def expect_one_shape(values: Sequence[jax.Array]) -> None:
    for value in values:
        expect_shape(value, values[0].shape, "all operands")


def common_shape(a: Sequence[int], b: Sequence[int]) -> tuple[int, ...]:
    try:
        return jnp.broadcast_shapes(tuple(a), tuple(b))
    except (ValueError, TypeError):
        raise Invalid(f"cannot broadcast {list(a)} with {list(b)}") from None
