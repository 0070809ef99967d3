"""The window of a layer or a pool, which is known before the size of any image."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.windows import Slide
from tfbridge.ir import Attribute, Operation
from tfbridge.microkernels.interface import AXES, POINT, Axis


class Window(NamedTuple):
    """Its fields are attributes of those ops. Each has the planes, if any, the height and width."""

    taps: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    paddings: tuple[int, ...]
    """Before and after. Empty for SAME."""
    zeros: tuple[int, ...] = ()
    """Before and after: what is put round the image first, as by a `tf.Pad`."""

    @classmethod
    def of(cls, op: Operation) -> Window | None:
        if "taps" not in op.attributes:
            return None
        return cls._make(tuple(map(int, op.attributes[name])) for name in cls._fields)

    def attributes(self) -> dict[str, Attribute]:
        return self._asdict()

    def slides(self, sizes: Sequence[int]) -> list[Slide]:
        """Over an image of these sizes, with the zeros round it."""
        edges = self.paddings
        return [
            Slide(
                size + sum(self.zeros[2 * n : 2 * n + 2]),
                self.taps[n],
                self.strides[n],
                self.dilations[n],
                (edges[2 * n], edges[2 * n + 1]) if edges else None,
            )
            for n, size in enumerate(sizes)
        ]


class Geometry(NamedTuple):
    """How a window goes over one batch of images."""

    batch: int
    planes: Axis
    height: Axis
    width: Axis

    @classmethod
    def of(cls, window: Window | None, image: Sequence[int]) -> Geometry:
        """With no window, it is that of a product: each row of `image` is a pixel of one line."""
        if window is None:
            rows = math.prod(image[:-1])
            return cls(1, POINT, POINT, Axis(rows, rows, 1, 1, 1, 0))
        if len(image) != (rank := len(window.taps) + 2):
            raise Invalid(f"needs an input of rank {rank}, not {len(image)}")
        sizes = image[1:-1]
        before = window.zeros[::2] or [0] * len(sizes)
        axes = [
            Axis(size, move.output, move.taps, move.stride, move.dilation, move.padding[0] + zeros)
            for move, size, zeros in zip(window.slides(sizes), sizes, before, strict=True)
        ]
        return cls(image[0], *[POINT] * (len(AXES) - len(axes)), *axes)

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.planes, self.height, self.width

    @property
    def image_pixels(self) -> int:
        """Of the output."""
        return self.planes.output * self.height.output * self.width.output

    @property
    def taps(self) -> int:
        return self.planes.taps * self.height.taps * self.width.taps

    @property
    def reach(self) -> int:
        planes = 1 if self.planes == POINT else self.planes.reach
        return self.batch * planes * self.height.reach * self.width.reach

    def result_shape(self, image: Sequence[int], channels: int) -> tuple[int, ...]:
        """With a window."""
        return self.batch, *(each.output for each in self.axes[2 - len(image) :]), channels
