"""GIF files, as TensorFlow reads them.

It paints each frame over the last whatever its disposal method, on a black canvas that is as large
as the largest frame. Pillow's reader follows the standard instead, so only its LZW decoder is used.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.numpy.images.limits import check_size, damaged

_SCREEN_FLAGS, _SCREEN_END = 10, 13
_DESCRIPTOR = struct.Struct("<x4HB")
_HAS_PALETTE, _IS_INTERLACED = 0x80, 0x40
_GRAPHIC_CONTROL = b"\xf9"


class _Frame(NamedTuple):
    """One frame of a GIF, as indices into its palette."""

    left: int
    top: int
    indices: Array
    palette: bytes
    transparent: int


def _palette(data: bytes, start: int, flags: int) -> bytes:
    return data[start : start + (6 << (flags & 7))] if flags & _HAS_PALETTE else b""


def _past_blocks(data: bytes, start: int) -> int:
    while start < len(data) and data[start]:
        start += data[start] + 1
    return start + 1


def _frames(data: bytes) -> Iterator[_Frame]:
    """Up to the trailer, or to the first thing that is out of place or cut short."""
    from PIL import Image

    shared = _palette(data, _SCREEN_END, int.from_bytes(data[_SCREEN_FLAGS : _SCREEN_FLAGS + 1]))
    start, control, area = _SCREEN_END + len(shared), b"", 0
    while (kind := data[start : start + 1]) in (b"!", b","):
        if kind == b"!":
            if data[start + 1 : start + 2] == _GRAPHIC_CONTROL:
                control = control or data[start + 2 : start + 7]
            start = _past_blocks(data, start + 2)
            continue
        if start + _DESCRIPTOR.size > len(data):
            return
        left, top, width, height, flags = _DESCRIPTOR.unpack_from(data, start)
        own = _palette(data, start + _DESCRIPTOR.size, flags)
        first = start + _DESCRIPTOR.size + len(own)
        if (start := _past_blocks(data, first + 1)) > len(data) or not width * height:
            return
        check_size(area := area + width * height)
        options = data[first], bool(flags & _IS_INTERLACED), -1
        try:
            image = Image.frombytes("L", (width, height), data[first + 1 : start], "gif", *options)
        except ValueError:  # giflib would give up on some bad codes, and make up pixels for others.
            raise damaged("GIF") from None
        transparent = control[4] if control[:1] == b"\4" and control[1] & 1 else -1
        yield _Frame(left, top, np.asarray(image), own or shared, transparent)
        control = b""


def decode(data: bytes, only_first: bool = False) -> Array:
    """The frames, in RGB."""
    if not (frames := list(_frames(data))):
        raise damaged("GIF")
    height, width = np.max([each.indices.shape for each in frames], axis=0).tolist()
    frames = frames[:1] if only_first else frames
    check_size(len(frames), height, width)
    pixels = np.zeros((len(frames), height, width, 3), np.uint8)
    for number, frame in enumerate(frames):
        pixels[number] = pixels[max(number - 1, 0)]
        room = pixels[number, frame.top :, frame.left :]
        indices = frame.indices[: room.shape[0], : room.shape[1]]
        shows, palette = indices != frame.transparent, np.frombuffer(frame.palette, np.uint8)
        has_colour = (indices[shows] < len(palette) // 3).all() and len(palette)
        expect(has_colour, f"found a colour in frame {number} that its GIF image's palette lacks")
        colours = palette.reshape(-1, 3).take(indices, axis=0, mode="clip")
        np.copyto(room[: len(indices), : indices.shape[1]], colours, where=shows[..., None])
    return pixels
