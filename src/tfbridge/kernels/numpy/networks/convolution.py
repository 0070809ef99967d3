"""Convolutions and their gradients, as matrix products of a few windows at a time.

Within this file channels come last, and a filter is (taps..., inputs of a group, outputs).
"""

import math
from collections.abc import Iterator
from functools import lru_cache, partial

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.calling import plain
from tfbridge.ir import Array, Operation
from tfbridge.kernels.common.expectations import expect_shape
from tfbridge.kernels.common.operands import Ints, on_numbers, sizes_in, widened
from tfbridge.kernels.common.windows import (
    Convolution,
    Sliding,
    batched_format,
    convolution,
    grouped_filter_shape,
    input_shape,
)
from tfbridge.kernels.numpy.matrices.products import multiply
from tfbridge.kernels.numpy.networks.windows import taps_of, windows_of
from tfbridge.kernels.numpy.operands import allocatable
from tfbridge.kernels.numpy_registry import Known, Runner, numpy_kernel

_GATHERED_ELEMENTS = 1 << 18
"""Windows are copied in blocks of about this size, which stay in the cache."""
_LEAST_ROWS = 512
"""But each product has enough rows to repay reading the weights."""
_ATTRIBUTES = ("data_format", *Sliding.__annotations__)


def _blocks(shape: Ints, most: int) -> Iterator[tuple[slice, ...]]:
    """Subscripts that cut an array into contiguous blocks of at most `most` elements."""
    if (inner := math.prod(shape[1:])) <= most:
        step = most // inner
        yield from ((slice(start, start + step),) for start in range(0, shape[0], step))
    else:
        for row in range(shape[0]):
            yield from ((slice(row, row + 1), *rest) for rest in _blocks(shape[1:], most))


def _by_group(x: Array, rows: int, groups: int) -> Array:
    """As (groups, rows, the rest), where the last axis holds the channels."""
    if groups > 1:
        x = np.moveaxis(x.reshape(*x.shape[:-1], groups, -1), -2, 0)
    return x.reshape(groups, rows, -1)


def _gathered(x: Array, plan: Convolution) -> Iterator[tuple[tuple[slice, ...], Array]]:
    """Each block of the result's places, with a row for the window at each."""
    windows = windows_of(x, plan.window)
    places, width = windows.shape[: x.ndim - 1], math.prod(windows.shape[x.ndim - 1 :])
    is_pointwise = all(each.taps == each.stride == 1 for each in plan.window)
    most = x.size if is_pointwise else max(_GATHERED_ELEMENTS // width, _LEAST_ROWS)
    for block in _blocks(places, most):
        part = windows[block]
        yield block, _by_group(part, part.size // width, plan.groups)


def _forward(x: Array, filters: Array, plan: Convolution) -> Array:
    outputs = filters.shape[-1]
    if plan.groups == x.shape[-1] > 1:
        return _depthwise(
            x.repeat(outputs // plan.groups, -1) if outputs > plan.groups else x,
            filters[..., 0, :],
            plan,
        )
    result = np.empty((len(x), *[each.output for each in plan.window], outputs), x.dtype)
    weights = _by_group(filters, filters.size // outputs, plan.groups)
    for block, rows in _gathered(x, plan):
        np.matmul(rows, weights, out=_by_group(result[block], rows.shape[1], plan.groups))
    return result


def _depthwise(x: Array, weights: Array, plan: Convolution) -> Array:
    rank, last = len(plan.window), plan.window[-1]
    windows = windows_of(np.ascontiguousarray(x), plan.window)
    shape = (*windows.shape[: rank + 1], x.shape[-1])
    places, taps = list(range(rank + 1)), list(range(rank + 1, 2 * rank + 1))
    if last.stride == 1:  # A whole row of the image makes a much longer inner loop.
        rows = np.moveaxis(windows, rank, -2)
        windows, weights = rows.reshape(*rows.shape[:-2], -1), np.tile(weights, last.output)
        places.pop()
    inner = 2 * rank + 1
    sums: Array = np.einsum(
        windows, [*places, *taps, inner], weights, [*taps, inner], [*places, inner]
    )
    return sums.reshape(shape)


def _input_gradient(dy: Array, filters: Array, plan: Convolution) -> Array:
    """Each tap adds its share to the elements that it lay on."""
    groups, (inputs, outputs) = plan.groups, filters.shape[-2:]
    dx = np.zeros((len(dy), *[each.size for each in plan.window], groups * inputs), dy.dtype)
    rows = _by_group(dy, dy.size // outputs, groups)
    for tap, places, covered in taps_of(plan.window):
        if inputs == 1 and outputs == groups:
            dx[:, *covered] += dy[:, *places] * filters[tap][0]
        else:
            shares = multiply(rows, _by_group(filters[tap], inputs, groups).mT)
            dx[:, *covered] += shares.swapaxes(0, 1).reshape(*dy.shape[:-1], -1)[:, *places]
    return dx


def _filter_gradient(x: Array, dy: Array, plan: Convolution) -> Array:
    if plan.groups == x.shape[-1] == dy.shape[-1]:
        rank = len(plan.window)
        places, rest = list(range(rank + 1)), list(range(rank + 1, 2 * rank + 2))
        # Sums over one row at a time lose little to rounding.
        rows = np.einsum(
            windows_of(x, plan.window), places + rest, dy, [*places, rest[-1]], places[:-1] + rest
        )
        return np.asarray(rows.sum(tuple(places[:-1]), np.float64))
    sums = sum(
        multiply(rows.mT, _by_group(dy[block], rows.shape[1], plan.groups))
        for block, rows in _gathered(x, plan)
    )
    return np.swapaxes(sums, 0, 1)


class _Convolver:
    """One op's convolution and its two gradients, on operands in the op's own layout."""

    def __init__(self, op: Operation, data_format: str | None = None) -> None:
        declared = definition.attrs if (definition := tf.op_def(op.name)) else {}
        named = {name: plain(tf.attribute(op, name)) for name in _ATTRIBUTES if name in declared}
        self.data_format = named["data_format"] = data_format or named.get("data_format", "NDHWC")
        self._is_depthwise, self._dtype = op.name in _DEPTHWISE, op.result.type.dtype
        self._plan = lru_cache(4)(partial(convolution, **named))

    def _planned(self, shape: Ints, filter_shape: Ints) -> tuple[Convolution, Ints]:
        if self._is_depthwise:
            filter_shape = grouped_filter_shape(shape, filter_shape, self.data_format)
        return self._plan(shape, filter_shape), filter_shape

    def _inwards(self, x: Array) -> Array:
        return widened(x if self.data_format[-1] == "C" else np.moveaxis(x, 1, -1))

    def _outwards(self, x: Array) -> Array:
        return np.asarray(x if self.data_format[-1] == "C" else np.moveaxis(x, -1, 1), self._dtype)

    def forward(self, x: Array, filters: Array) -> Array:
        plan, shape = self._planned(x.shape, filters.shape)
        if not x.size or 0 in allocatable(plan.shape, self._dtype):
            return np.zeros(plan.shape, self._dtype)
        return self._outwards(_forward(self._inwards(x), widened(filters).reshape(shape), plan))

    def input_gradient(self, shape: Ints, filters: Array, dy: Array) -> Array:
        plan, grouped = self._planned(allocatable(shape, self._dtype), filters.shape)
        expect_shape(dy, plan.shape, "a gradient")
        if not dy.size or 0 in shape:
            return np.zeros(shape, self._dtype)
        weights = widened(filters).reshape(grouped)
        return self._outwards(_input_gradient(self._inwards(dy), weights, plan))

    def filter_gradient(self, x: Array, shape: Ints, dy: Array) -> Array:
        plan, _ = self._planned(x.shape, allocatable(shape, self._dtype))
        expect_shape(dy, plan.shape, "a gradient")
        if not dy.size or not x.size:
            return np.zeros(shape, self._dtype)
        sums = _filter_gradient(self._inwards(x), self._inwards(dy), plan)
        return np.asarray(sums.reshape(shape), self._dtype)


_DEPTHWISE = traits.family("DepthwiseConv2dNative*")
_register = partial(numpy_kernel, ignores=_ATTRIBUTES, when=on_numbers)


@_register("Conv2D", "Conv3D", "DepthwiseConv2dNative")
def convolve(op: Operation, known: Known) -> Runner:
    return _Convolver(op).forward


@_register("Conv")
def convolve_batches(
    op: Operation, known: Known, *, data_format: str, batch_dims: int, groups: int
) -> Runner:
    convolver = lru_cache(partial(_Convolver, op))

    def run(x: Array, filters: Array) -> Array:
        forward = convolver(batched_format(x, filters, data_format, batch_dims, groups)).forward
        y = forward(x.reshape(math.prod(x.shape[:batch_dims]), *x.shape[batch_dims:]), filters)
        return y.reshape(x.shape[:batch_dims] + y.shape[1:])

    return run


@_register("Conv2DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput")
def input_gradient(op: Operation, known: Known) -> Runner:
    convolver = _Convolver(op)
    return lambda sizes, filters, dy: convolver.input_gradient(
        input_shape(sizes, filters, dy, convolver.data_format), filters, dy
    )


@_register("Conv2DBackpropFilter", "Conv3DBackpropFilterV2", "DepthwiseConv2dNativeBackpropFilter")
def filter_gradient(op: Operation, known: Known) -> Runner:
    convolver = _Convolver(op)
    return lambda x, sizes, dy: convolver.filter_gradient(
        x, sizes_in(sizes, len(convolver.data_format), "the filter's sizes"), dy
    )


@_register("Conv2DBackpropInputV2", "Conv3DBackpropInput")
def gradient_like_input(op: Operation, known: Known) -> Runner:
    gradient = _Convolver(op).input_gradient
    return lambda x, filters, dy: gradient(x.shape, filters, dy)


@_register("Conv2DBackpropFilterV2", "Conv3DBackpropFilter")
def gradient_like_filter(op: Operation, known: Known) -> Runner:
    gradient = _Convolver(op).filter_gradient
    return lambda x, filters, dy: gradient(x, filters.shape, dy)
