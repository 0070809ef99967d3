"""The gradients of convolutions and pools, in which one operand's sizes follow from another's.

How many places a window takes along a size is a quotient, and trials find no such tie.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.windows import Layout, Slide, slides
from tfbridge.ir import Operation
from tfbridge.legalize.dynamic.constraints import Operands, Quotient, Slot


class _Roles(NamedTuple):
    """The numbers of operands. The first always has or holds the input's sizes."""

    pooled: tuple[int, ...]
    """These have the shape of the forward op's result."""
    filters: int | None = None
    like_input: tuple[int, ...] = ()


_FAMILIES = {
    "AvgPoolGrad AvgPool3DGrad": _Roles((1,)),
    "MaxPoolGrad MaxPool3DGrad MaxPoolGradV2": _Roles((1, 2)),
    "MaxPoolGradGrad MaxPool3DGradGrad MaxPoolGradGradV2": _Roles((1,), like_input=(2,)),
    "Conv2DBackpropFilter Conv3DBackpropFilterV2 *NativeBackpropFilter": _Roles((2,), 1),
    "Conv2DBackpropInput Conv3DBackpropInputV2 *NativeBackpropInput": _Roles((2,), 1),
}
_DEPTHWISE = traits.family("*NativeBackpropFilter *NativeBackpropInput")
_ROLES = {name: roles for names, roles in _FAMILIES.items() for name in traits.family(names)}


def derived_sizes(
    op: Operation, operands: Operands, options: Mapping[str, Any]
) -> dict[Slot, Quotient]:
    """`options` are the keywords of the op's kernel."""
    if (roles := _ROLES.get(op.name)) is None:
        return {}
    layout = Layout.of(options["data_format"], len(options["data_format"]))
    shaped = (0, *roles.pooled, *roles.like_input)
    if any(len(operands.numbers(number)) != layout.rank for number in shaped):
        return {}
    if (window := _window(layout, roles, operands, options)) is None:
        return {}
    pairs = _equal_sizes(op, layout, roles, operands)
    found = {slot: Quotient(source) for slot, source in pairs}
    for axis, slide in zip(layout.spatial, window, strict=True):
        found |= {Slot(number, axis): _places(Slot(0, axis), slide) for number in roles.pooled}
    return {slot: each for slot, each in found.items() if operands.size(slot) is None}


def _window(
    layout: Layout, roles: _Roles, operands: Operands, options: Mapping[str, Any]
) -> list[Slide] | None:
    """None if its taps are open, or it moves across the batch or the channels."""
    geometry = {key: each for key, each in options.items() if key != "data_format"}
    if roles.filters is not None:
        taps = operands.numbers(roles.filters)[:-2]
    else:
        if "ksize" not in options:
            geometry |= {"ksize": operands.numbers(3), "strides": operands.numbers(4)}
        ksize = geometry.pop("ksize")
        for each in (ksize, geometry["strides"]):
            if len(each) != layout.rank or (each[layout.batch], each[layout.feature]) != (1, 1):
                return None
        taps = layout.pick(ksize)
    known = [int(each) for each in taps if each is not None]
    is_known = len(known) == len(taps) == len(layout.spatial)
    return slides(layout, [0] * layout.rank, known, **geometry) if is_known else None


def _equal_sizes(
    op: Operation, layout: Layout, roles: _Roles, operands: Operands
) -> Iterator[tuple[Slot, Slot]]:
    """Each size, and the one that it repeats. A tensor's is more often known than an entry."""
    shared = [layout.batch, *([layout.feature] if roles.filters is None else [])]
    if 0 in operands.entries:
        yield from ((Slot(0, axis), Slot(roles.pooled[0], axis)) for axis in shared)
    else:
        yield from ((Slot(n, axis), Slot(0, axis)) for n in roles.pooled for axis in shared)
    yield from ((Slot(n, at), Slot(0, at)) for n in roles.like_input for at in range(layout.rank))
    if roles.filters is None:
        return
    # Channels that nothing states are taken to be one group.
    channels = Slot(roles.filters, layout.rank - 2)
    declared = op.result.type.shape if 0 in operands.entries else None
    if not declared or declared[layout.feature] in (None, operands.size(channels)):
        yield Slot(0, layout.feature), channels
    if op.name not in _DEPTHWISE:
        yield Slot(roles.pooled[0], layout.feature), Slot(roles.filters, layout.rank - 1)


def _places(size: Slot, slide: Slide) -> Quotient:
    """In the very form of `Slide.output`, since JAX would not see that another is equal."""
    if slide.given_padding is None:
        return Quotient(size, slide.stride - 1, slide.stride)
    return Quotient(size, sum(slide.given_padding) - slide.span, slide.stride, 1)
