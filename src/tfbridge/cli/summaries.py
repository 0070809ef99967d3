"""What `run` prints of an output when it writes no file."""

import numpy as np

from tfbridge.dialects.tf.spelling import spell_dtype, spell_shape
from tfbridge.ir import Array

_MOST_SHOWN = 40
_EDGE_ROWS = 3


class Summary:
    """An output's type, range, and first and last rows. It may be given a batch at a time."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._shape: list[int | None] = []
        self._kept: list[Array] = []
        self._count, self._total = 0, 0.0
        self._least, self._most = np.inf, -np.inf

    def add(self, array: Array) -> None:
        if self._kept:
            rest = zip(self._shape[1:], array.shape[1:], strict=False)
            rows = (self._shape[0] or 0) + len(array)
            self._shape = [rows, *(size if size == new else None for size, new in rest)]
        else:
            self._shape = list(array.shape)
        self._count += array.size
        if array.size and array.dtype.kind not in "Ocb":
            wide = array.astype(np.float64)
            self._total += wide.sum()
            self._least = np.minimum(self._least, wide.min())
            self._most = np.maximum(self._most, wide.max())
        if not self._kept:
            self._kept = [array]
        elif None not in self._shape and array.ndim == len(self._shape):
            joined = np.concatenate([*self._kept, array])
            if self._count > _MOST_SHOWN and len(joined) > 2 * _EDGE_ROWS:
                # One more row stands for those that the dots replace.
                joined = np.concatenate([joined[: _EDGE_ROWS + 1], joined[-_EDGE_ROWS:]])
            self._kept = [joined]

    def __str__(self) -> str:
        (kept,), is_long = self._kept, self._count > _MOST_SHOWN
        heading = f"{self._name}: {spell_dtype(kept.dtype)}{spell_shape(tuple(self._shape))}"
        if is_long and kept.dtype.kind not in "Ocb":
            mean = self._total / self._count
            heading += f"  min {self._least:.4g}  mean {mean:.4g}  max {self._most:.4g}"
        if None in self._shape:
            return heading
        threshold = 0 if is_long else _MOST_SHOWN
        body = np.array2string(
            kept, precision=4, suppress_small=True, threshold=threshold, prefix="  "
        )
        return f"{heading}\n  {body}"
