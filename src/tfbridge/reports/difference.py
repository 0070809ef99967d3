"""How far apart two tensors are."""

from typing import NamedTuple

import numpy as np

from tfbridge.ir import Array


class Difference(NamedTuple):
    """The outcome of comparing an output with TensorFlow's."""

    matches: bool
    summary: str


def difference(
    ours: Array, theirs: Array, tolerance: float, other: str = "in TensorFlow"
) -> Difference:
    """Floats may be off by `tolerance` times the expected size plus the RMS of the tensor."""
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        got, wanted = (f"{each.dtype}{list(each.shape)}" for each in (ours, theirs))
        return Difference(False, f"is {got}, but {other} {wanted}")
    if "float" not in ours.dtype.name and ours.dtype.kind != "c":
        wrong = int(np.count_nonzero(ours != theirs))
        return Difference(not wrong, f"{wrong} of {ours.size} differ" if wrong else "equal")
    wide = np.complex128 if ours.dtype.kind == "c" else np.float64
    x, y = ours.astype(wide), theirs.astype(wide)
    finite = np.isfinite(x) & np.isfinite(y)
    if not np.array_equal(x[~finite], y[~finite], equal_nan=True):
        return Difference(False, "has infinities or NaNs in other places")
    error, size = np.abs(x[finite] - y[finite]), np.abs(y[finite])
    scale = size + np.linalg.norm(size) / np.sqrt(max(size.size, 1)) + np.finfo(float).tiny
    with np.errstate(over="ignore"):
        relative = (error / scale).max(initial=0)
    summary = f"largest error {error.max(initial=0):.2g}, relative {relative:.2g}"
    return Difference(bool(relative <= tolerance), summary)
