"""Diagonals and bands of matrices.

A band of diagonals is packed as rows of one length, the highest diagonal first. `align` says at
which end the short ones lie: first for those above the main diagonal, then for those below it.
"""

import math
from typing import NamedTuple

import numpy as np

from tfbridge.dialects.tf import Const
from tfbridge.dialects.tf.types import zero_array
from tfbridge.kernels.common.expectations import (
    Tensor,
    expect,
    expect_least_rank,
    expect_shape,
    shown,
)
from tfbridge.kernels.common.operands import (
    integer,
    integers,
)
from tfbridge.kernels.common.registry import check, common_kernel, namespace

_MAIN = np.array(0)
_INFERRED = np.array(-1)


class _Band(NamedTuple):
    """A range of a matrix's diagonals, and how they are packed."""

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

    def indent(self, diagonal: Tensor) -> Tensor:
        """Where in its packed row a diagonal starts."""
        above, below = (side == "RIGHT" for side in self.align.split("_"))
        xp = namespace(diagonal)
        length = xp.minimum(self.rows + diagonal.clip(max=0), self.columns - diagonal.clip(min=0))
        return xp.where(xp.where(diagonal >= 0, above, below), self.length - length, 0)


def _clipped(x: Tensor, row: Tensor, column: Tensor) -> Tensor:
    return x[..., row.clip(0, x.shape[-2] - 1), column.clip(0, x.shape[-1] - 1)]


def _limits(k: Const) -> tuple[int, int]:
    limits = integers(k, "k")
    expect(len(limits) in (1, 2), f"needs one or two diagonals in k, not {shown(limits)}")
    expect(limits[0] <= limits[-1], f"needs the lower diagonal first in k = {shown(limits)}")
    return limits[0], limits[-1]


def _band(matrices: Tensor, k: Const, align: str) -> _Band:
    expect_least_rank(matrices, 2, "an input")
    rows, columns = matrices.shape[-2:]
    for diagonal in (limits := _limits(k)):
        exists = diagonal == 0 or -rows < diagonal < columns
        expect(exists, f"names diagonal {diagonal}, which a {rows} by {columns} matrix lacks")
    return _Band(rows, columns, *limits, align)


@common_kernel("MatrixDiagPart", "MatrixDiagPartV2", "MatrixDiagPartV3")
def matrix_diag_part(
    x: Tensor, k: Const = _MAIN, padding: Tensor | None = None, *, align: str = "LEFT_LEFT"
) -> Tensor:
    band = _band(x, k, align)
    shape = (*x.shape[:-2], *band.packed_shape)
    xp = namespace(x)
    if x.size == 0:
        return xp.zeros(shape, x.dtype)
    diagonal = xp.arange(band.high, band.low - 1, -1)[:, None]
    step = xp.arange(band.length) - band.indent(diagonal)
    row, column = step - diagonal.clip(max=0), step + diagonal.clip(min=0)
    packed = _clipped(x, row, column)
    if padding is not None:
        expect_shape(padding, (), "padding_value")
        packed = xp.where(
            (step >= 0) & (row < band.rows) & (column < band.columns), packed, padding
        )
    return packed.reshape(shape)


@common_kernel("MatrixSetDiag", "MatrixSetDiagV2", "MatrixSetDiagV3")
def matrix_set_diag(
    x: Tensor, packed: Tensor, k: Const = _MAIN, *, align: str = "LEFT_LEFT"
) -> Tensor:
    return _with_band(x, packed, _band(x, k, align))


def _with_band(x: Tensor, packed: Tensor, band: _Band) -> Tensor:
    expect_shape(packed, (*x.shape[:-2], *band.packed_shape), "diagonal")
    if x.size == 0:
        return x
    xp = namespace(x)
    row, column = xp.indices(x.shape[-2:])
    diagonal = column - row
    packed = packed[..., None, :] if band.low == band.high else packed
    step = xp.minimum(row, column) + band.indent(diagonal)
    spread = _clipped(packed, band.high - diagonal, step)
    return xp.where((band.low <= diagonal) & (diagonal <= band.high), spread, x)


@common_kernel("MatrixDiag", "MatrixDiagV2", "MatrixDiagV3")
def matrix_diag(
    packed: Tensor,
    k: Const = _MAIN,
    num_rows: Const = _INFERRED,
    num_cols: Const = _INFERRED,
    padding: Tensor | None = None,
    *,
    align: str = "LEFT_LEFT",
) -> Tensor:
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
    xp = namespace(packed)
    padding = xp.asarray(zero_array(packed.dtype)) if padding is None else padding
    expect_shape(padding, (), "padding_value")
    blank = xp.broadcast_to(padding, (*packed.shape[:-packed_rank], rows, columns))
    return _with_band(blank, packed, _Band(rows, columns, low, high, align))


@common_kernel("MatrixBandPart")
def matrix_band_part(x: Tensor, lower: Tensor, upper: Tensor) -> Tensor:
    """A negative count keeps the whole triangle."""
    expect_least_rank(x, 2, "an input")
    expect_shape(lower, (), "num_lower")
    expect_shape(upper, (), "num_upper")
    rows, columns = x.shape[-2:]
    check(lower <= rows, f"keeps {{}} lower diagonals of only {rows} rows", lower)
    check(upper <= columns, f"keeps {{}} upper diagonals of only {columns} columns", upper)
    xp = namespace(x)
    diagonal = xp.arange(columns) - xp.arange(rows)[:, None]
    kept = ((lower < 0) | (-diagonal <= lower)) & ((upper < 0) | (diagonal <= upper))
    return xp.where(kept, x, zero_array(x.dtype))


@common_kernel("Diag")
def diag(x: Tensor) -> Tensor:
    expect_least_rank(x, 1, "diagonal")
    xp = namespace(x)
    return xp.diag(x.ravel()).reshape(x.shape * 2)


@common_kernel("DiagPart")
def diag_part(x: Tensor) -> Tensor:
    expect_least_rank(x, 2, "an input")
    half = x.shape[: x.ndim // 2]
    expect_shape(x, half * 2, "an input")
    return x.ravel()[:: math.prod(half) + 1].reshape(half)
