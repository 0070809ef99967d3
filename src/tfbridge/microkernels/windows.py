"""The window of a layer or a pool, which is known before the size of any image."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.windows import Slide
from tfbridge.ir import Attribute, Operation
from tfbridge.microkernels.interface import Axis


class Window(NamedTuple):
    """Its fields are attributes of those ops. Each is for the height, and then the width."""

    taps: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    paddings: tuple[int, ...]
    """Before and after. Empty for SAME."""
    zeros: tuple[int, ...] = (0, 0, 0, 0)
    """Before and after: what is put round the image first, as by a `tf.Pad`."""

    @classmethod
    def of(cls, op: Operation) -> Window | None:
        if "taps" not in op.attributes:
            return None
        return cls._make(tuple(map(int, op.attributes[name])) for name in cls._fields)

    def attributes(self) -> dict[str, Attribute]:
        return self._asdict()

    def slides(self, sizes: Sequence[int]) -> list[Slide]:
        """Over an image of this height and width, with the zeros round it."""
        edges, zeros = self.paddings, self.zeros
        return [
            Slide(
                size + zeros[2 * n] + zeros[2 * n + 1],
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
    height: Axis
    width: Axis

    @classmethod
    def of(cls, window: Window | None, image: Sequence[int]) -> Geometry:
        """With no window, it is that of a product: each row of `image` is a pixel of one line."""
        if window is None:
            rows = math.prod(image[:-1])
            return cls(1, Axis(1, 1, 1, 1, 1, 0), Axis(rows, rows, 1, 1, 1, 0))
        if len(image) != 4:
            raise Invalid(f"needs an input of rank 4, not {len(image)}")
        height, width = (
            Axis(size, move.output, move.taps, move.stride, move.dilation, move.padding[0] + zeros)
            for move, size, zeros in zip(
                window.slides(image[1:3]), image[1:3], window.zeros[::2], strict=True
            )
        )
        return cls(image[0], height, width)

    @property
    def reach(self) -> int:
        return self.batch * self.height.reach * self.width.reach
