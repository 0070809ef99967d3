"""Drawing the outlines of boxes."""

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.kernels.common.expectations import expect, expect_rank, expect_shape
from tfbridge.kernels.jax.operands import Pair
from tfbridge.kernels.jax_registry import kernel

_DEFAULT_COLOURS = [
    (1, 1, 0, 1),
    (0, 0, 1, 1),
    (1, 0, 0, 1),
    (0, 1, 0, 1),
    (0.5, 0, 0.5, 1),
    (0.5, 0.5, 0, 1),
    (0.5, 0, 0, 1),
    (0, 0, 0.5, 1),
    (0, 1, 1, 1),
    (1, 0, 1, 1),
]


def _palette(colours: jax.Array | None, channels: int) -> jax.Array:
    """By default, every box on a grey image is white."""
    expect(channels in (1, 3, 4), f"needs images of 1, 3 or 4 channels, not {channels}")
    if colours is not None:
        expect_rank(colours, 2, "colours")
        expect(colours.shape[1] >= channels, f"needs colours of at least {channels} channels")
    if colours is None or colours.size == 0:
        colours = jnp.array([(1,)] if channels == 1 else _DEFAULT_COLOURS)
    return colours[:, :channels]


def _span(ends: jax.Array, size: int) -> Pair:
    """For each image, the pixels from one end of its box to the other, and those at either end."""
    first, last = jnp.trunc(ends * (size - 1)).T[..., None]
    pixels = jnp.arange(size)
    return (first <= pixels) & (pixels <= last), (pixels == first) | (pixels == last)


@kernel("DrawBoundingBoxes", "DrawBoundingBoxesV2")
def draw_boxes(images: jax.Array, boxes: jax.Array, colours: jax.Array | None = None) -> jax.Array:
    """Boxes take the colours in turn, and each covers those before it."""
    expect_rank(images, 4, "images")
    expect_rank(boxes, 3, "boxes")
    batch, height, width, channels = images.shape
    expect_shape(boxes, (batch, boxes.shape[1], 4), "boxes")
    palette = _palette(colours, channels).astype(images.dtype)

    def draw(canvas: jax.Array, given: Pair) -> tuple[jax.Array, None]:
        box, colour = given
        in_rows, edge_rows = (each[:, :, None] for each in _span(box[:, 0::2], height))
        in_columns, edge_columns = (each[:, None, :] for each in _span(box[:, 1::2], width))
        outline = in_rows & in_columns & (edge_rows | edge_columns)
        return jnp.where(outline[..., None], colour, canvas), None

    turns = jnp.arange(boxes.shape[1]) % len(palette)
    return lax.scan(draw, images, (boxes.swapaxes(0, 1), palette[turns]))[0]
