"""The arithmetic of sliding windows: data formats, strides, dilations and padding.

Shape rules, native lowerings and kernels of convolutions and pools all go by it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Operation

T = TypeVar("T")
Padding = tuple[int, int]

_CHANNELS_LAST = frozenset({"NWC", "NHWC", "NDHWC", "CHANNELS_LAST"})
_CHANNELS_FIRST = frozenset({"NCW", "NCHW", "NCDHW", "CHANNELS_FIRST"})


class Layout(NamedTuple):
    """Which dimension of an image holds what."""

    batch: int
    feature: int
    spatial: tuple[int, ...]

    @classmethod
    def of(cls, data_format: str, rank: int) -> Layout:
        if data_format in _CHANNELS_LAST:
            return cls(0, rank - 1, tuple(range(1, rank - 1)))
        if data_format in _CHANNELS_FIRST:
            return cls(0, 1, tuple(range(2, rank)))
        raise Invalid(f"does not support the data format {data_format!r}")

    @property
    def rank(self) -> int:
        return len(self.spatial) + 2

    @property
    def order(self) -> tuple[int, ...]:
        """Batch, feature, then the spatial dimensions, as `lax.ConvDimensionNumbers` has them."""
        return (self.batch, self.feature, *self.spatial)

    def pick(self, values: Sequence[T]) -> tuple[T, ...]:
        """The spatial entries, from one for each dimension."""
        return tuple(values[axis] for axis in self.spatial)

    def arrange(self, batch: T, spatial: Sequence[T], feature: T) -> tuple[T, ...]:
        """One entry for each dimension, in this layout's order."""
        return (batch, feature, *spatial) if self.feature == 1 else (batch, *spatial, feature)

    def steps(self, values: Sequence[int], name: str) -> tuple[int, ...]:
        """The spatial entries of an attribute such as `strides`, whose others must be 1."""
        values = [int(each) for each in values]
        if len(values) != self.rank:
            raise Invalid(f"needs {self.rank} entries in {name}, not {len(values)}")
        if min(values) < 1:
            raise Invalid(f"needs positive {name}, not {values}")
        if values[self.batch] != 1 or values[self.feature] != 1:
            raise Invalid(f"needs {name} of 1 along batch and channels, not {values}")
        return self.pick(values)

    def paddings(self, padding: str, explicit: Sequence[int] = ()) -> tuple[Padding | None, ...]:
        """For each spatial dimension, from `padding` and `explicit_paddings`; None for SAME."""
        if padding in ("SAME", "VALID"):
            if len(explicit):
                raise Invalid(f"has explicit paddings, but its padding is {padding}")
            return (None if padding == "SAME" else (0, 0),) * len(self.spatial)
        if padding != "EXPLICIT":
            raise Invalid(f"does not support the padding {padding!r}")
        if len(explicit) != 2 * self.rank:
            raise Invalid(f"needs {2 * self.rank} explicit paddings, not {len(explicit)}")
        pairs = list(zip(explicit[::2], explicit[1::2], strict=True))
        if min(explicit) < 0:
            raise Invalid(f"has a negative entry in its explicit paddings {list(explicit)}")
        if any(pairs[self.batch] + pairs[self.feature]):
            raise Invalid("cannot pad along batch or channels")
        return self.pick(pairs)


def is_nhwc(op: Operation) -> bool:
    """An op with no data format counts too."""
    return bool(op.attributes.get("data_format", "NHWC") == "NHWC")


class Slide(NamedTuple):
    """A window of `taps` elements that moves along one dimension of `size`."""

    size: int
    taps: int
    stride: int = 1
    dilation: int = 1
    given_padding: Padding | None = (0, 0)
    """None is SAME."""

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    @property
    def output(self) -> int:
        """A window that overhangs by less than two strides gives nothing; more is an error."""
        if self.given_padding is None:
            return (self.size + self.stride - 1) // self.stride
        padded = self.size + sum(self.given_padding)
        if padded - self.span + 2 * self.stride <= 0:
            raise Invalid(f"has a window of {self.span}, too large for a dimension of {padded}")
        return max((padded - self.span) // self.stride + 1, 0)

    @property
    def padding(self) -> Padding:
        """SAME puts the odd element at the end."""
        if self.given_padding is not None:
            return self.given_padding
        if self.span == 1:  # Said apart, since a symbolic size could not decide the `max`.
            return 0, 0
        total = max((self.output - 1) * self.stride + self.span - self.size, 0)
        return total // 2, total - total // 2

    @property
    def elements_covered(self) -> list[int]:
        """For each place of an undilated window, how many elements it holds that are no padding."""
        starts = (n * self.stride - self.padding[0] for n in range(self.output))
        return [min(start + self.taps, self.size) - max(start, 0) for start in starts]


def slides(
    layout: Layout,
    shape: Sequence[int],
    taps: Sequence[int],
    *,
    strides: Sequence[int],
    padding: str,
    dilations: Sequence[int] | None = None,
    explicit_paddings: Sequence[int] = (),
) -> list[Slide]:
    """One for each spatial dimension of `shape`. `taps` are spatial; the rest are the op's own."""
    if len(shape) != layout.rank:
        raise Invalid(f"needs an input of rank {layout.rank}, not {len(shape)}")
    columns = (
        layout.pick(shape),
        taps,
        layout.steps(strides, "strides"),
        layout.steps(dilations or (1,) * layout.rank, "dilations"),
        layout.paddings(padding, explicit_paddings),
    )
    return [Slide(*row) for row in zip(*columns, strict=True)]


def output_size(
    size: int | None, taps: int | None, stride: int, dilation: int, padding: Padding | None
) -> int | None:
    """`Slide.output`, for sizes that may be unknown."""
    if size is None or (taps is None and padding is not None):
        return None
    return Slide(size, 1 if taps is None else taps, stride, dilation, padding).output


def feature_groups(channels: int, filter_shape: Sequence[int]) -> int:
    """How many groups a filter of (spatial..., in, out) splits the input's channels into."""
    *_, per_group, outputs = filter_shape
    if per_group <= 0 or channels <= 0 or channels % per_group:
        raise Invalid(f"has {channels} input channels, which a filter for {per_group} cannot cover")
    groups = channels // per_group
    if outputs % groups:
        raise Invalid(f"cannot share {outputs} output channels among {groups} groups")
    return groups
