"""What convolutions and pools share: data formats, and the size that a sliding window leaves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from tfbridge.dialects.tf.arguments import attribute, definition_of
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.ops.dimensions import Dims
from tfbridge.ir import Attribute, Dim, Operation

T = TypeVar("T")


def attribute_or(op: Operation, name: str, otherwise: Attribute) -> Attribute:
    """For an attribute that only some ops of a family have."""
    return attribute(op, name) if name in definition_of(op).attrs else otherwise


@dataclass(frozen=True)
class Layout:
    rank: int
    channels_first: bool

    @classmethod
    def of(cls, op: Operation, rank: int | None = None) -> "Layout":
        data_format = attribute_or(op, "data_format", "NHWC")
        if data_format == "NCHW_VECT_C":
            raise Invalid("is not supported with the data format NCHW_VECT_C")
        return cls(rank or len(data_format), data_format.startswith(("NC", "CHANNELS_FIRST")))

    @property
    def channel_axis(self) -> int:
        return 1 if self.channels_first else self.rank - 1

    def spatial(self, items: Sequence[T], name: str) -> Sequence[T]:
        """The entries for the spatial dimensions, from one for every dimension."""
        if len(items) != self.rank:
            raise Invalid(f"needs {self.rank} entries in '{name}', but has {len(items)}")
        return items[2:] if self.channels_first else items[1:-1]

    def positive(self, items: Sequence[int], name: str) -> Sequence[int]:
        spatial = self.spatial(items, name)
        if min(items) < 1:
            raise Invalid(f"needs positive entries in '{name}', not {list(items)}")
        return spatial

    def shape(self, batch: Dim, spatial: Sequence[Dim], channels: Dim) -> Dims:
        return (batch, channels, *spatial) if self.channels_first else (batch, *spatial, channels)


def total_paddings(op: Operation, layout: Layout) -> Sequence[int] | None:
    """What each spatial dimension gains; None for SAME."""
    padding = attribute(op, "padding")
    if padding != "EXPLICIT":
        return None if padding == "SAME" else [0] * (layout.rank - 2)
    amounts = attribute_or(op, "explicit_paddings", ())
    if len(amounts) != 2 * layout.rank or min(amounts) < 0:
        raise Invalid(
            f"needs {2 * layout.rank} entries of 0 or more in 'explicit_paddings', "
            f"not {list(amounts)}"
        )
    totals = [low + high for low, high in zip(amounts[::2], amounts[1::2], strict=True)]
    return layout.spatial(totals, "explicit_paddings")


def window_counts(
    op: Operation,
    layout: Layout,
    shape: Dims,
    window: Sequence[Dim],
    strides: Sequence[int],
    dilations: Sequence[int] = (),
) -> list[Dim]:
    """The spatial dimensions of the result. Only `window` has spatial entries alone."""
    sizes, steps = layout.spatial(shape, "input"), layout.positive(strides, "strides")
    rates = layout.positive(dilations or [1] * layout.rank, "dilations")
    if (paddings := total_paddings(op, layout)) is None:
        pairs = zip(sizes, steps, strict=True)
        return [None if size is None else -(-size // step) for size, step in pairs]
    return list(map(_window_count, sizes, window, steps, rates, paddings))


def _window_count(size: Dim, window: Dim, step: int, rate: int, padding: int) -> Dim:
    if size is None or window is None:
        return None
    span = (window - 1) * rate + 1
    if (room := size + padding - span + step) <= -step:
        raise Invalid(f"has a window of {span} for a dimension of only {size + padding}")
    return max(room, 0) // step
