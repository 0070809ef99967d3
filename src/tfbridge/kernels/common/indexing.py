"""The checks and geometry of the ops that slice, gather and scatter."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from tfbridge.dialects.tf import Invalid
from tfbridge.dialects.tf.ops.array.gathering import index_depth
from tfbridge.dialects.tf.slicing import MASKS, Masks, resolve_strided_slice
from tfbridge.kernels.common.expectations import (
    Tensor,
    common_shape,
    expect,
    expect_least_rank,
    expect_shape,
    shown,
)
from tfbridge.kernels.common.operands import Ints, integers
from tfbridge.kernels.common.registry import check

_in_order = itemgetter(*MASKS)

Subscript = tuple[Any, ...]
"""What goes between Python's brackets."""


def slice_overrun(axis: int, whole: int, length: int) -> str:
    """The message for a Slice that does not fit, with `{}` in the place of its start."""
    return f"cannot take {length} elements from index {{}} of axis {axis}, whose size is {whole}"


def subscript(masks: Masks, begins: Ints, ends: Ints, strides: Ints) -> Subscript:
    """Of a StridedSlice. It leaves to NumPy the faults that NumPy finds."""
    no_begin, no_end, ellipsis, new_axis, shrinks = _in_order(masks)
    entries: list[Any] = []
    bit = 1
    for begin, end, stride in zip(begins, ends, strides, strict=True):
        if (ellipsis | new_axis) & bit:
            entries.append(... if ellipsis & bit else None)
        elif not shrinks & bit:
            entries.append(
                slice(None if no_begin & bit else begin, None if no_end & bit else end, stride)
            )
        elif stride > 0:
            entries.append(begin)
        else:
            raise ValueError("an index needs a positive stride")
        bit <<= 1
    return tuple(entries)


def checked_subscript(shape: Ints, bounds: Sequence[Tensor], masks: Masks) -> Subscript:
    lists = [integers(np.asarray(each), "begin, end and strides") for each in bounds]
    dims, begins, ends, strides = (
        [n if isinstance(n, int) else None for n in each] for each in (shape, *lists)
    )
    resolve_strided_slice(dims, begins, ends, strides, **masks)
    return subscript(masks, *lists)


def check_written(value: Tensor, target: tuple[int, ...]) -> None:
    """For a value that is written to a slice of the shape `target`."""
    if common_shape(value.shape, target) != (1,) * (value.ndim - len(target)) + target:
        raise Invalid(f"cannot write the shape {shown(value.shape)} to a slice of {shown(target)}")


def ignores_bad_indices(policy: str) -> bool:
    expect(policy in ("", "DEFAULT", "ERROR", "IGNORE"), f"has the unknown policy '{policy}'")
    return policy == "IGNORE"


def gathered_shape(params: Tensor, indices: Tensor) -> tuple[int, ...]:
    """Of a GatherNd."""
    expect_least_rank(params, 1, "params")
    depth = index_depth(params.shape, indices.shape)
    if params.size == 0 and 0 not in indices.shape[:-1]:
        raise Invalid(f"reads from the empty shape {shown(params.shape)}")
    return (*indices.shape[:-1], *params.shape[depth:])


def scatter_indices(x: Tensor, indices: Tensor, updates: Tensor) -> Tensor | None:
    """With a last axis that addresses the leading axes of `x`; None if nothing is written."""
    expect_least_rank(x, 1, "a tensor")
    if indices.ndim == 1 and updates.ndim and updates.shape == indices.shape + x.shape[1:]:
        indices = indices[:, None]  # A vector is a list of indices into the first axis.
    depth = index_depth(x.shape, indices.shape)
    if updates.size == 0 and indices.size == 0:
        return None
    expect_shape(updates, indices.shape[:-1] + x.shape[depth:], "updates")
    expect(x.size != 0, "writes to an empty tensor")
    return indices


def check_sorted_ids(ids: Tensor) -> None:
    check(ids[1:] >= ids[:-1], "needs sorted segment ids, but {} follows a greater one", ids[1:])


def check_unsorted_ids(data: Tensor, ids: Tensor, segments: int) -> None:
    """A negative id is no fault: it drops its row."""
    if data.size != 0:
        message = f"got the segment id {{}}, but there are only {segments} segments"
        check(ids.astype(np.int64, copy=False) < segments, message, ids)
