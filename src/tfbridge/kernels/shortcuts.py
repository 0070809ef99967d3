"""The plainest cases of the commonest ops, each as one call of NumPy.

Preprocessing is mostly arithmetic on a few indices, where an evaluator's checks cost ten times the
work. A shortcut reads attributes and constant operands once. Whenever it raises one of NumPy's
errors the op runs in the usual way, so it need only be right when it returns.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter, index, itemgetter
from typing import Any

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf.slicing import MASKS
from tfbridge.dialects.tf.types import is_reference
from tfbridge.dialects.tf.variables import is_handle
from tfbridge.ir import Array, Hook, Operation
from tfbridge.kernels.jax_registry import user_kernels

Shortcut = Callable[..., Any]
Known = Sequence[Array | None]
"""The operands that are constants."""

_maker = Hook[Callable[[Operation, Known], Shortcut | None]]()

_INTEGERS, _NUMBERS = "?bhilqBHILQ", "?bhilqBHILQfd"
_WHOLE = slice(None)
_ELEMENTWISE: dict[str, tuple[str, Shortcut]] = {
    "tf.AddV2": (_NUMBERS, np.add),
    "tf.Sub": (_NUMBERS, np.subtract),
    "tf.Mul": (_NUMBERS, np.multiply),
    "tf.Maximum": (_INTEGERS, np.maximum),
    "tf.Minimum": (_INTEGERS, np.minimum),
    "tf.Equal": (_NUMBERS, np.equal),
    "tf.NotEqual": (_NUMBERS, np.not_equal),
    "tf.Less": (_NUMBERS, np.less),
    "tf.LessEqual": (_NUMBERS, np.less_equal),
    "tf.Greater": (_NUMBERS, np.greater),
    "tf.GreaterEqual": (_NUMBERS, np.greater_equal),
    "tf.LogicalAnd": (_INTEGERS, np.logical_and),
    "tf.LogicalOr": (_INTEGERS, np.logical_or),
    "tf.LogicalNot": (_INTEGERS, np.logical_not),
    "tf.SelectV2": (_INTEGERS, np.where),
    "tf.Shape": (_NUMBERS + "O", attrgetter("shape")),
    "tf.Size": (_NUMBERS + "O", attrgetter("size")),
}
_REDUCTIONS: dict[str, np.ufunc] = {
    "tf.Max": np.maximum,
    "tf.Min": np.minimum,
    "tf.Sum": np.add,
    "tf.Prod": np.multiply,
    "tf.All": np.logical_and,
    "tf.Any": np.logical_or,
}


def shortcut_for(op: Operation, known: Known) -> Shortcut | None:
    """What it returns still needs a cast to the result's dtype."""
    if (make := _maker.get(op.name)) is None or op.name in user_kernels():
        return None
    if any(is_handle(each) or is_reference(each.type) for each in (*op.operands, *op.results)):
        return None
    return make(op, known)


def _takes(op: Operation, codes: str) -> bool:
    dtype = op.operands[0].type.dtype
    return dtype.isbuiltin == 1 and dtype.char in codes


def _scalar(constant: Array | None) -> int | None:
    return None if constant is None or constant.ndim else int(constant)


@_maker(*_ELEMENTWISE)
def _plain(op: Operation, known: Known) -> Shortcut | None:
    codes, function = _ELEMENTWISE[op.name]
    return function if _takes(op, codes) else None


@_maker("tf.Cast")
def _cast(op: Operation, known: Known) -> Shortcut | None:
    dtype = op.result.type.dtype
    is_plain = _takes(op, _INTEGERS) and dtype.isbuiltin == 1 and dtype.char in _NUMBERS
    return np.asarray if is_plain else None


@_maker(*_REDUCTIONS)
def _reduce(op: Operation, known: Known) -> Shortcut | None:
    if (axes := known[1]) is None or not _takes(op, _INTEGERS):
        return None
    reduce, listed = _REDUCTIONS[op.name].reduce, tuple(axes.reshape(-1).tolist())
    keeps = bool(tf.attribute(op, "keep_dims"))
    return lambda x, _: reduce(x, listed, keepdims=keeps)


@_maker("tf.Cumsum")
def _cumsum(op: Operation, known: Known) -> Shortcut | None:
    is_plain = not tf.attribute(op, "exclusive") and not tf.attribute(op, "reverse")
    if (axis := _scalar(known[1])) is None or not is_plain or not _takes(op, _INTEGERS):
        return None
    return lambda x, _: np.add.accumulate(x, axis)


def _subscript(masks: Sequence[int], *bounds: Array) -> tuple[Any, ...]:
    entries: list[Any] = []
    rows = zip(*[each.tolist() for each in bounds], strict=True)
    for number, (begin, end, stride) in enumerate(rows):
        no_begin, no_end, is_ellipsis, is_new, shrinks = [mask >> number & 1 for mask in masks]
        if is_ellipsis or is_new:
            entries.append(... if is_ellipsis else None)
        elif not shrinks:
            entries.append(slice(None if no_begin else begin, None if no_end else end, stride))
        elif stride > 0:
            entries.append(index(begin))
        else:
            raise ValueError
    return tuple(entries)


@_maker("tf.StridedSlice")
def _strided_slice(op: Operation, known: Known) -> Shortcut | None:
    subscript = partial(_subscript, [int(tf.attribute(op, name)) for name in MASKS])
    bounds = [each for each in known[1:] if each is not None]
    if len(bounds) < len(known) - 1:
        return lambda x, *bounds: x[subscript(*bounds)]
    try:
        take = itemgetter(subscript(*bounds))
    except (ValueError, TypeError):
        return None
    return lambda x, *_: take(x)


@_maker("tf.ExpandDims")
def _expand_dims(op: Operation, known: Known) -> Shortcut | None:
    if (axis := _scalar(known[1])) is None or abs(axis) > 64:
        return None
    subscript = (*[_WHOLE] * axis, None) if axis >= 0 else (..., None, *[_WHOLE] * (-axis - 1))
    return lambda x, _: x[subscript]


@_maker("tf.Squeeze")
def _squeeze(op: Operation, known: Known) -> Shortcut | None:
    axes = tuple(map(int, tf.attribute(op, "squeeze_dims"))) or None
    return lambda x: x.squeeze(axes)


@_maker("tf.Pack")
def _pack(op: Operation, known: Known) -> Shortcut | None:
    return (lambda *parts: parts) if _takes(op, _NUMBERS) and not tf.attribute(op, "axis") else None


@_maker("tf.ConcatV2")
def _concat(op: Operation, known: Known) -> Shortcut | None:
    axis = _scalar(known[-1])
    return None if axis is None else lambda *operands: np.concatenate(operands[:-1], axis)


@_maker("tf.GatherV2")
def _gather(op: Operation, known: Known) -> Shortcut | None:
    if (axis := _scalar(known[2])) is None or tf.attribute(op, "batch_dims"):
        return None

    def gather(x: Array, indices: Array, _: Array) -> Any:
        if not x.ndim or not x.size or np.minimum.reduce(indices, None) < 0:
            raise IndexError
        return x.take(indices, axis)

    return gather


def _reshape(x: Array, shape: Array) -> Array:
    if min(sizes := shape.tolist()) < -1:
        raise ValueError
    return x.reshape(sizes)


def _slice(x: Array, begin: Array, size: Array) -> Array:
    ranges = []
    for whole, start, count in zip(x.shape, begin.tolist(), size.tolist(), strict=True):
        if not 0 <= start <= (stop := whole if count == -1 else start + count) <= whole:
            raise IndexError
        ranges.append(slice(start, stop))
    return x[tuple(ranges)]


def _range(*bounds: Array) -> Array:
    start, limit, delta = map(index, bounds)
    if delta <= 0 or start > limit:
        raise ValueError
    return np.arange(start, limit, delta)


def _tile(x: Array, multiples: Array) -> Array:
    for axis, (size, count) in enumerate(zip(x.shape, multiples.tolist(), strict=True)):
        if count != 1:
            if size != 1:
                raise ValueError
            x = x.repeat(count, axis)
    return x


def _select(condition: Array, x: Array, y: Array) -> Array:
    if not condition.shape == x.shape == y.shape:
        raise ValueError
    return np.where(condition, x, y)


def _where(condition: Array) -> Array:
    if condition.ndim != 1:
        raise ValueError
    return condition.nonzero()[0][:, None]


_ALWAYS: dict[str, Shortcut] = {
    "tf.Reshape": _reshape,
    "tf.Slice": _slice,
    "tf.Range": _range,
    "tf.Tile": _tile,
    "tf.Select": _select,
    "tf.Where": _where,
}


@_maker(*_ALWAYS)
def _always(op: Operation, known: Known) -> Shortcut | None:
    return _ALWAYS[op.name]
