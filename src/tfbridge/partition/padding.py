"""Running a cluster on more rows than it is given, so that a few programs serve all batch sizes."""

from collections.abc import Sequence

import numpy as np

from tfbridge.ir import Array, Operation, Shape
from tfbridge.partition.row_independence import prove_rows_independent


def bucket(rows: int) -> int:
    """The least of 1, 2, 3, 4, 6, 8, 12, 16, 24, ... that holds them."""
    step = 1 << max(rows.bit_length() - 2, 0)
    return -(-rows // step) * step


def padded(array: Array, rows: int) -> Array:
    """The last row is repeated, so that no check can fail that would not have."""
    return array.take(np.arange(rows), axis=0, mode="clip")


def keeps_rows_apart(module: Operation, shapes: Sequence[Shape]) -> bool:
    """Whether each row of each result depends only on the same row of the inputs.

    `shapes` start with None for the inputs that have rows. It takes `module` over.
    """
    return not prove_rows_independent(module, shapes).obstacle
