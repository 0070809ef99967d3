"""What the operands and masks of a StridedSlice select."""

from collections.abc import Sequence
from typing import NamedTuple, TypedDict

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.errors import plural
from tfbridge.ir import Dim


class Masks(TypedDict):
    """The attributes of a StridedSlice. Each has a bit for each entry of the bounds."""

    begin_mask: int
    end_mask: int
    ellipsis_mask: int
    new_axis_mask: int
    shrink_axis_mask: int


MASKS = tuple(Masks.__annotations__)

_WHOLE = slice(None, None, 1)


class StridedSlice(NamedTuple):
    """A strided slice with its masks resolved.

    Take `ranges` from the input's dimensions, then reshape what is taken to `shape`.
    """

    ranges: tuple[range | None, ...]
    """The indices taken from each dimension; None if its size or a bound is unknown.

    A range that runs backwards through index 0 stops at -1, so index with `slices` instead.
    """
    slices: tuple[slice | None, ...]
    """The same as Python slices, which hold for any size; None if a bound is unknown."""
    shape: tuple[Dim, ...]
    """The result's shape: with the new axes, and without the shrunk ones."""


def resolve_strided_slice(
    shape: Sequence[Dim],
    begin: Sequence[int | None],
    end: Sequence[int | None],
    strides: Sequence[int | None],
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> StridedSlice:
    """None stands for a size or a bound that is unknown. Raises `Invalid` as TensorFlow does."""
    if not len(begin) == len(end) == len(strides):
        lengths = f"{len(begin)}, {len(end)} and {len(strides)}"
        raise Invalid(f"needs begin, end and strides of one length, but they have {lengths}")
    slices: list[slice | None] = []
    ranges: list[range | None] = []
    result: list[Dim] = []
    for entry in expanded_entries(len(shape), len(strides), ellipsis_mask, new_axis_mask):
        if entry is not None and new_axis_mask >> entry & 1:
            result.append(1)
            continue
        size = shape[len(slices)]
        shrinks = entry is not None and shrink_axis_mask >> entry & 1
        if entry is None:
            taken: slice | None = _WHOLE
        elif strides[entry] == 0:
            raise Invalid(f"has a stride of 0 at position {entry}")
        elif shrinks:
            taken = _single_index(begin[entry], strides[entry], size, len(slices))
        else:
            open_ends = bool(begin_mask >> entry & 1), bool(end_mask >> entry & 1)
            taken = _interval(begin[entry], end[entry], strides[entry], *open_ends)
        indices = None if taken is None or size is None else range(*taken.indices(size))
        slices.append(taken)
        ranges.append(indices)
        if not shrinks:
            result.append(None if indices is None else len(indices))
    return StridedSlice(tuple(ranges), tuple(slices), tuple(result))


def expanded_entries(
    rank: int, count: int, ellipsis_mask: int, new_axis_mask: int
) -> list[int | None]:
    """The positions in the masks, with the ellipsis spelled out as a None for each dimension."""
    if ellipsis_mask & (ellipsis_mask - 1):
        raise Invalid("has more than one ellipsis")
    ellipsis = next((entry for entry in range(count) if ellipsis_mask >> entry & 1), count)
    indexed = sum(entry != ellipsis and not new_axis_mask >> entry & 1 for entry in range(count))
    if indexed > rank:
        raise Invalid(f"indexes {plural(indexed, 'dimension')} of an input of rank {rank}")
    return [*range(ellipsis), *[None] * (rank - indexed), *range(ellipsis + 1, count)]


def missing_index(axis: int, size: int) -> str:
    """The message for a StridedSlice's index that is out of range, with `{}` in its place."""
    return f"has no index {{}} on axis {axis}, whose size is {size}"


def _single_index(index: int | None, stride: int | None, size: Dim, axis: int) -> slice | None:
    if stride is not None and stride < 0:
        raise Invalid(f"takes one index of dimension {axis}, which needs a positive stride")
    if index is None:
        return None
    if size is not None and not -size <= index < size:
        raise Invalid(missing_index(axis, size).format(index))
    return slice(index, index + 1 or None, 1)


def _interval(
    start: int | None, stop: int | None, stride: int | None, open_start: bool, open_stop: bool
) -> slice | None:
    if stride is None or (start is None and not open_start) or (stop is None and not open_stop):
        return None
    return slice(None if open_start else start, None if open_stop else stop, stride)
