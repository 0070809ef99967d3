"""Optionals, and the sums and zeros that gradients take of them and of lists."""

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Array
from tfbridge.kernels.numpy.operands import zeros
from tfbridge.kernels.numpy.state.lists import (
    TensorList,
)
from tfbridge.kernels.numpy_registry import boxed, held, numpy_kernel


class _Optional:
    """The value of an optional variant."""

    def __init__(self, values: list[Array] | None) -> None:
        self.values = values


def _optional(handle: Array) -> _Optional:
    return held(handle, _Optional, "an optional")


@numpy_kernel("OptionalFromValue", "OptionalNone")
def make_optional(components: list[Array] | None = None) -> Array:
    return boxed(_Optional(components))


@numpy_kernel("OptionalHasValue")
def has_value(handle: Array) -> bool:
    return _optional(handle).values is not None


@numpy_kernel("OptionalGetValue", ignores=("output_shapes",))
def get_value(handle: Array) -> list[Array]:
    if (values := _optional(handle).values) is None:
        raise Invalid("takes the value of an optional that has none")
    return values


def zeros_like(x: Array) -> Array:
    if x.dtype == object and not x.ndim:
        if isinstance(item := x.item(), TensorList):
            return boxed(item.holding([e if e is None else zeros_like(e) for e in item.items]))
        if isinstance(item, _Optional):
            return boxed(_Optional(item.values and list(map(zeros_like, item.values))))
    return zeros(x.shape, x.dtype)


def add_variants(one: Array, other: Array) -> Array:
    if one.shape != other.shape:
        raise Invalid(f"adds the shapes {list(one.shape)} and {list(other.shape)}")
    if one.dtype != object:
        return np.asarray(one + other)
    if isinstance(optional := one.item(), _Optional):
        both = zip(optional.values or (), _optional(other).values or (), strict=True)
        return boxed(_Optional(optional.values and [add_variants(*pair) for pair in both]))
    first, second = (held(each, TensorList, "a list") for each in (one, other))
    pairs = zip(first.items, second.items, strict=True)
    sums = [b if a is None else a if b is None else add_variants(a, b) for a, b in pairs]
    return boxed(first.holding(sums))
