"""Diagonals and bands of matrices.

A band of diagonals is packed as rows of one length, the highest diagonal first. `align` says at
which end the short ones lie: first for those above the main diagonal, then for those below it.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from tfbridge.dialects.tf.calling import Const
from tfbridge.kernels.common.expectations import expect, expect_least_rank, expect_shape, shown
from tfbridge.kernels.common.operands import integer, integers
from tfbridge.kernels.jax_registry import check, kernel

_MAIN = np.array(0)
_INFERRED = np.array(-1)


class _Band(NamedTuple):
    rows: int
    columns: int
    low: int
    high: int
    align: str

    @property
    def length(self) -> int:
        return min(self.rows + min(self.high, 0), self.columns - max(self.low, 0))

    @property
    def packed_shape(self) -> tuple[int, ...]:
        return (self.length,) if self.low == self.high else (self.high - self.low + 1, self.length)

    def indent(self, diagonal: jax.Array) -> jax.Array:
        """Where in its packed row a diagonal starts."""
        above, below = (side == "RIGHT" for side in self.align.split("_"))
        length = jnp.minimum(self.rows + diagonal.clip(max=0), self.columns - diagonal.clip(min=0))
        return jnp.where(jnp.where(diagonal >= 0, above, below), self.length - length, 0)


def _limits(k: Const) -> tuple[int, int]:
    limits = integers(k, "k")
    expect(len(limits) in (1, 2), f"needs one or two diagonals in k, not {shown(limits)}")
    expect(limits[0] <= limits[-1], f"needs the lower diagonal first in k = {shown(limits)}")
    return limits[0], limits[-1]


def _band(matrices: jax.Array, k: Const, align: str) -> _Band:
    expect_least_rank(matrices, 2, "an input")
    rows, columns = matrices.shape[-2:]
    for diagonal in (limits := _limits(k)):
        exists = diagonal == 0 or -rows < diagonal < columns
        expect(exists, f"names diagonal {diagonal}, which a {rows} by {columns} matrix lacks")
    return _Band(rows, columns, *limits, align)


@kernel("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def matrix_diag_part(
    x: jax.Array, k: Const = _MAIN, padding: jax.Array | None = None, *, align: str = "LEFT_LEFT"
) -> jax.Array:
    band = _band(x, k, align)
    shape = (*x.shape[:-2], *band.packed_shape)
    if x.size == 0:
        return jnp.zeros(shape, x.dtype)
    diagonal = jnp.arange(band.high, band.low - 1, -1)[:, None]
    step = jnp.arange(band.length) - band.indent(diagonal)
    row, column = step - diagonal.clip(max=0), step + diagonal.clip(min=0)
    packed = x.at[..., row, column].get(mode="clip")
    if padding is not None:
        expect_shape(padding, (), "padding_value")
        packed = jnp.where(
            (step >= 0) & (row < band.rows) & (column < band.columns), packed, padding
        )
    return packed.reshape(shape)


@kernel("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def matrix_set_diag(
    x: jax.Array, packed: jax.Array, k: Const = _MAIN, *, align: str = "LEFT_LEFT"
) -> jax.Array:
    return _with_band(x, packed, _band(x, k, align))


def _with_band(x: jax.Array, packed: jax.Array, band: _Band) -> jax.Array:
    expect_shape(packed, (*x.shape[:-2], *band.packed_shape), "diagonal")
    if x.size == 0:
        return x
    row, column = jnp.indices(x.shape[-2:])
    diagonal = column - row
    packed = packed[..., None, :] if band.low == band.high else packed
    step = jnp.minimum(row, column) + band.indent(diagonal)
    spread = packed.at[..., band.high - diagonal, step].get(mode="clip")
    return jnp.where((band.low <= diagonal) & (diagonal <= band.high), spread, x)


@kernel("MatrixDiag", "MatrixDiagV2", "MatrixDiagV3")
def matrix_diag(
    packed: jax.Array,
    k: Const = _MAIN,
    num_rows: Const = _INFERRED,
    num_cols: Const = _INFERRED,
    padding: jax.Array | None = None,
    *,
    align: str = "LEFT_LEFT",
) -> jax.Array:
    """A size of -1 is the least that fits; if both are, the matrix is square."""
    low, high = _limits(k)
    packed_rank = 1 if low == high else 2
    expect_least_rank(packed, packed_rank, "diagonal")
    least = packed.shape[-1] - min(high, 0), packed.shape[-1] + max(low, 0)
    given = integer(num_rows, "num_rows"), integer(num_cols, "num_cols")
    inferred = (max(least),) * 2 if given == (-1, -1) else least
    rows, columns = (b if a == -1 else a for a, b in zip(given, inferred, strict=True))
    fits = min(rows - least[0], columns - least[1]) == 0
    expect(fits, f"has diagonals of length {packed.shape[-1]} for a {rows} by {columns} matrix")
    padding = jnp.zeros((), packed.dtype) if padding is None else padding
    expect_shape(padding, (), "padding_value")
    blank = jnp.broadcast_to(padding, (*packed.shape[:-packed_rank], rows, columns))
    return _with_band(blank, packed, _Band(rows, columns, low, high, align))


@kernel("MatrixBandPart")
def matrix_band_part(x: jax.Array, lower: jax.Array, upper: jax.Array) -> jax.Array:
    """A negative count keeps the whole triangle."""
    expect_least_rank(x, 2, "an input")
    expect_shape(lower, (), "num_lower")
    expect_shape(upper, (), "num_upper")
    rows, columns = x.shape[-2:]
    check(lower <= rows, f"keeps {{}} lower diagonals of only {rows} rows", lower)
    check(upper <= columns, f"keeps {{}} upper diagonals of only {columns} columns", upper)
    diagonal = jnp.arange(columns) - jnp.arange(rows)[:, None]
    kept = ((lower < 0) | (-diagonal <= lower)) & ((upper < 0) | (diagonal <= upper))
    return jnp.where(kept, x, jnp.zeros((), x.dtype))


@kernel("Diag")
def diag(x: jax.Array) -> jax.Array:
    expect_least_rank(x, 1, "diagonal")
    return jnp.diag(x.ravel()).reshape(x.shape * 2)


@kernel("DiagPart")
def diag_part(x: jax.Array) -> jax.Array:
    expect_least_rank(x, 2, "an input")
    half = x.shape[: x.ndim // 2]
    expect_shape(x, half * 2, "an input")
    return x.ravel()[:: math.prod(half) + 1].reshape(half)
