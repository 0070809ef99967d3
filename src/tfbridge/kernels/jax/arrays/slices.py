"""Taking slices, and writing to them."""

from collections.abc import Sequence
from types import EllipsisType
from typing import Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tfbridge.dialects import tf
from tfbridge.dialects.tf.calling import Const
from tfbridge.dialects.tf.slicing import MASKS, Masks, missing_index
from tfbridge.ir import Array, Operation, is_loop
from tfbridge.kernels.common.expectations import expect, expect_shape, shown
from tfbridge.kernels.common.indexing import check_written, checked_subscript, slice_overrun
from tfbridge.kernels.common.operands import sizes
from tfbridge.kernels.jax_registry import check, kernel

_Entry = slice | int | jax.Array | EllipsisType | None
_Bounds = jax.Array | Array


def _is_in_loop(op: Operation) -> bool:
    return any(map(is_loop, op.ancestors()))


def _begin_if_it_decides_the_shape(op: Operation) -> list[int]:
    """It does where a size is -1, unless it is 0 there. A loop may vary it along other axes."""
    _, begin, size = op.operands
    lengths = tf.constant_ints(size)
    if lengths is not None and -1 not in lengths:
        return []
    if tf.constant_array(begin) is not None:
        return [1]
    if _is_in_loop(op):
        return []
    if lengths is None:
        return [1] if begin.op is None else []
    if pack := begin.defined_by("tf.Pack"):
        pairs = zip(pack.operands, lengths, strict=False)
        if all(tf.constant_array(start) == 0 for start, length in pairs if length == -1):
            return []
    return [1]


@kernel("Slice", also_constant=_begin_if_it_decides_the_shape)
def slice_(x: jax.Array, begin: jax.Array | Array, size: Const) -> jax.Array:
    """A size of -1 reaches to the end."""
    expect_shape(begin, (x.ndim,), "begin")
    expect_shape(size, (x.ndim,), "size")
    is_known = isinstance(begin, np.ndarray)
    starts, lengths = begin.tolist() if is_known else list(begin), size.tolist()
    for axis, (whole, start) in enumerate(zip(x.shape, starts, strict=True)):
        where = f"axis {axis}, whose size is {whole}"
        if lengths[axis] == -1:
            lengths[axis] = whole - start if is_known else whole
            if not is_known:
                check(start == 0, f"has a size of -1, so its begin cannot vary on {where}")
        length = lengths[axis]
        message = slice_overrun(axis, whole, length)
        expect(is_known or 0 <= length <= whole, f"cannot take {length} elements from {where}")
        fits = (start >= 0) & (start <= whole - length) & (length >= 0)
        if is_known:
            expect(fits, message.format(start))
        else:
            check(fits, message, start)
    return lax.dynamic_slice(x, starts, lengths, allow_negative_indices=False)


def _bounds_unless_only_indices_vary(op: Operation) -> list[int]:
    """In `x[i]` and `x[:, i, ...]`, the shape of the result is the same for every `i`."""
    vectors = op.operands[1:4]
    if all(tf.constant_array(each) is not None for each in vectors[:2]):
        return [1, 2]
    no_begin, no_end, ellipsis, new_axis, shrinks = (tf.attribute(op, name) for name in MASKS)
    free = no_begin & no_end | ellipsis | new_axis | shrinks
    counts = [each.type.dims[0] for each in vectors if each.type.is_static and each.type.dims]
    if not counts and not _is_in_loop(op):
        return [1, 2]  # A range, which no mask shows, may follow the indices.
    entries = counts[0] if counts else free.bit_length()
    return [] if shrinks and not ~free & ((1 << entries) - 1) else [1, 2]


def _indexed(
    shape: Sequence[int], begin: jax.Array, strides: Array, masks: Masks
) -> tuple[_Entry, ...]:
    """The subscript for a `begin` that is known only as the program runs. It has no ends."""
    expect_shape(begin, strides.shape, "begin")
    zeros = np.zeros_like(strides)
    entries = list(_subscript(shape, (zeros, zeros + 1, strides), masks))
    skipped, axis = len(shape) - sum(isinstance(each, int | slice) for each in entries), 0
    for position, entry in enumerate(entries):
        if isinstance(entry, int):
            index, size = begin[position], shape[axis]
            check((index >= -size) & (index < size), missing_index(axis, size), index)
            entries[position] = index
        elif isinstance(entry, slice) and entry.start is not None:
            entries[position] = slice(begin[position], None)
        axis += skipped if entry is ... else entry is not None
    return tuple(entries)


def _subscript(
    shape: Sequence[int], bounds: tuple[_Bounds, _Bounds, Array], masks: Masks
) -> tuple[_Entry, ...]:
    """The op as what goes between Python's brackets, where sizes may also be symbols."""
    if isinstance(bounds[0], jax.Array):
        return _indexed(shape, bounds[0], bounds[2], masks)
    return checked_subscript(shape, bounds, masks)


@kernel("StridedSlice", also_constant=_bounds_unless_only_indices_vary)
def strided_slice(
    x: jax.Array, begin: _Bounds, end: _Bounds, strides: Const, **masks: Unpack[Masks]
) -> jax.Array:
    return x[_subscript(x.shape, (begin, end, strides), masks)]


def _bounds_unless_the_gradient_has_the_shape(op: Operation) -> list[int]:
    """The gradient of a loop reads its bounds from lists, whether or not they vary."""
    if (
        set(tf.constant_ints(op.operands[3]) or ()) == {1}
        and _is_in_loop(op)
        and any(tf.constant_array(each) is None for each in op.operands[1:3])
    ):
        return []
    return _bounds_unless_only_indices_vary(op)


def _placed(zeros: jax.Array, dy: jax.Array, entries: Sequence[_Entry]) -> jax.Array:
    """Each slice among the entries has a stride of 1, and is as long as `dy` is."""
    starts: list[jax.Array | int] = []
    lengths: list[int] = []
    remaining = list(dy.shape)
    skipped = zeros.ndim - sum(each is not None and each is not ... for each in entries)
    for entry in entries if any(each is ... for each in entries) else (*entries, ...):
        for part in [slice(None)] * skipped if entry is ... else [entry]:
            is_index = isinstance(part, int | jax.Array)
            expect(is_index or bool(remaining), "got a gradient of too low a rank")
            length = 1 if is_index else remaining.pop(0)
            if part is not None:
                start = part.start if isinstance(part, slice) else part
                start = jnp.asarray(0 if start is None else start, int)
                starts.append(jnp.maximum(start + (start < 0) * zeros.shape[len(lengths)], 0))
                lengths.append(length)
    fits = not remaining and all(a <= b for a, b in zip(lengths, zeros.shape, strict=True))
    expect(fits, f"got a gradient of {shown(dy.shape)} for a slice of {shown(zeros.shape)}")
    return lax.dynamic_update_slice(zeros, dy.reshape(lengths), starts)


@kernel("StridedSliceGrad", also_constant=_bounds_unless_the_gradient_has_the_shape)
def strided_slice_grad(
    shape: Const,
    begin: _Bounds,
    end: _Bounds,
    strides: Const,
    dy: jax.Array,
    **masks: Unpack[Masks],
) -> jax.Array:
    zeros = jnp.zeros(sizes(shape), dy.dtype)
    subscript = _subscript(zeros.shape, (begin, end, strides), masks)
    if isinstance(begin, jax.Array) and np.all(strides == 1):
        return _placed(zeros, dy, subscript)
    expect_shape(dy, jax.eval_shape(lambda: zeros[subscript]).shape, "dy")
    return zeros.at[subscript].set(dy)


@kernel("TensorStridedSliceUpdate", also_constant=_bounds_unless_only_indices_vary)
def tensor_strided_slice_update(
    x: jax.Array,
    begin: _Bounds,
    end: _Bounds,
    strides: Const,
    value: jax.Array,
    **masks: Unpack[Masks],
) -> jax.Array:
    subscript = _subscript(x.shape, (begin, end, strides), masks)
    check_written(value, jax.eval_shape(lambda: x[subscript]).shape)
    return x.at[subscript].set(value)
