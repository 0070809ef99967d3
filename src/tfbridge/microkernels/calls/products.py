"""Running `tfbridge.product`."""

import math
from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Array, Operation
from tfbridge.microkernels.calls.buffers import FLOAT, empty
from tfbridge.microkernels.calls.machine import PLANS, Launch, Machine, launch_of
from tfbridge.microkernels.calls.shapes import (
    Layout,
    Shape,
    broadcast_shape,
    broadcast_strides,
    dense_strides,
)
from tfbridge.microkernels.interface import (
    CACHE_LINE,
    FLOAT_BYTES,
    SHORT_TILE,
    TILES,
    ProductSchedule,
)
from tfbridge.microkernels.scheduling import ceil, even_parts, shared

# A band of the left operand stays in the second level of the cache while the panels go past.
_BAND_BYTES = 384 << 10
# Enough to repay copying a panel.
_LEAST_BAND_TILES, _MOST_BAND_TILES = 8, 32
# In multiply-adds: what moving one float takes, in a vector or on its own.
_VECTOR_COST, _SCALAR_COST = 4, 16


def product_runner(op: Operation, machine: Machine) -> Callable[[Array, Array], Array]:
    return partial(multiply, machine, (op.attributes["transpose_x"], op.attributes["transpose_y"]))


def multiply(machine: Machine, transposed: tuple[bool, bool], x: Array, y: Array) -> Array:
    x, y = np.asarray(x, FLOAT), np.asarray(y, FLOAT)
    if x.ndim > 2 and y.ndim == 2 and not transposed[0]:
        *batch, depth = x.shape
        flat = multiply(machine, transposed, x.reshape(math.prod(batch), depth), y)
        return flat.reshape(*batch, flat.shape[1])
    shape, launch, is_swapped = _plan(
        machine, transposed, (x.shape, x.strides), (y.shape, y.strides)
    )
    if launch is None:
        return np.zeros(shape, FLOAT)
    result = empty(shape)
    launch(*((y, x) if is_swapped else (x, y)), result)
    return result


@lru_cache(PLANS)
def _plan(
    machine: Machine, transposed: tuple[bool, bool], x: Layout, y: Layout
) -> tuple[Shape, Launch | None, bool]:
    """The result's shape, and whether it is worked out as the transpose of `y' @ x'`."""
    x, y, z = matrices(transposed, x, y)
    if 0 in z[0] or 0 in x[0]:
        return z[0], None, False
    other_way = _transposed(y), _transposed(x), _transposed(z)
    is_swapped = _cost(machine, *other_way) < _cost(machine, x, y, z)
    schedule = product_schedule(machine, *(other_way if is_swapped else (x, y, z)))
    return z[0], launch_of("product", schedule, machine), is_swapped


def matrices(transposed: tuple[bool, bool], x: Layout, y: Layout) -> tuple[Layout, Layout, Layout]:
    """The operands as they are multiplied, and a dense result."""
    if min(len(x[0]), len(y[0])) < 2:
        raise Invalid(f"needs matrices, not the shapes {list(x[0])} and {list(y[0])}")
    x, y = (
        _transposed(each) if flag else each for each, flag in zip((x, y), transposed, strict=True)
    )
    (rows, depth), (y_depth, columns) = x[0][-2:], y[0][-2:]
    if depth != y_depth:
        raise Invalid(f"cannot multiply matrices of {rows}x{depth} and {y_depth}x{columns}")
    shape = (*broadcast_shape([x[0][:-2], y[0][:-2]]), rows, columns)
    return x, y, (shape, dense_strides(shape))


def _transposed(layout: Layout) -> Layout:
    shape, strides = ((*each[:-2], each[-1], each[-2]) for each in layout)
    return shape, strides


def _bands(machine: Machine, rows: int, depth: int) -> tuple[int, int]:
    """How many, and of how many rows."""
    height = TILES[machine.vector_bits].rows
    tiles = _BAND_BYTES // (height * depth * FLOAT_BYTES)
    most = min(max(tiles, _LEAST_BAND_TILES), _MOST_BAND_TILES)
    bands, band_tiles = even_parts(ceil(rows, height), most)
    return bands, band_tiles * height


def _cost(machine: Machine, x: Layout, y: Layout, z: Layout) -> int:
    """Of one matrix, in multiply-adds: the sums, copying the panels, and writing the result."""
    tile, (rows, depth), columns = TILES[machine.vector_bits], x[0][-2:], y[0][-1]
    lanes = tile.columns // 2
    # With one tile of rows, there is too little work to fetch a transposed panel behind.
    is_quick = y[1][-1] == FLOAT_BYTES or (y[1][-2] == FLOAT_BYTES and rows > tile.rows)
    copying = _VECTOR_COST if is_quick else _SCALAR_COST
    writing = _VECTOR_COST if z[1][-1] == FLOAT_BYTES else _SCALAR_COST
    sums = ceil(rows, SHORT_TILE) * SHORT_TILE * ceil(columns, lanes) * lanes * depth
    return sums + (_bands(machine, rows, depth)[0] * depth * copying + rows * writing) * columns


def product_schedule(
    machine: Machine, x: Layout, y: Layout, z: Layout, band_rows: int = 0
) -> list[int]:
    (*batch, rows, columns), depth = z[0], x[0][-1]
    band_rows = band_rows or _bands(machine, rows, depth)[1]
    bands = ceil(rows, band_rows)
    panels = ceil(columns, TILES[machine.vector_bits].columns)
    work = shared(math.prod(batch) * bands * panels, ceil(_cost(machine, x, y, z), bands * panels))
    sizes = rows, depth, columns, band_rows, bands, panels
    strides = [broadcast_strides(*each, len(z[0])) for each in (x, y, z)]
    inner = x[1][-2:] + y[1][-2:] + z[1][-2:]
    outer = [n for axis in reversed(list(zip(batch, *strides, strict=False))) for n in axis]
    tile, streams_y = TILES[machine.vector_bits], bands == 1 and y[1][-2] == FLOAT_BYTES
    floats = ceil(tile.columns, ceil(rows, tile.rows)) if streams_y else tile.rows
    ahead = streams_y, min(floats * FLOAT_BYTES, CACHE_LINE)
    return [*ProductSchedule._make([*work, *sizes, *inner, len(batch), *ahead]), *outer]
