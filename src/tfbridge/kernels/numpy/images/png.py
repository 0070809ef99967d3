"""PNG files, read and written as TensorFlow has libpng do it.

Pillow undoes the filters and the interlacing. Its own reader is of no use here: it drops the low
byte of 16-bit colour, and refuses metadata that libpng skips.
"""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tfbridge.ir import Array
from tfbridge.kernels.common.operands import DType
from tfbridge.kernels.numpy.images import png_grey
from tfbridge.kernels.numpy.images.limits import check_size, damaged

SIGNATURE = b"\x89PNG\r\n\x1a\n"

_GREY, _RGB, _PALETTE, _GREY_ALPHA, _RGBA = 0, 2, 3, 4, 6
_SAMPLES = {_GREY: 1, _RGB: 3, _PALETTE: 1, _GREY_ALPHA: 2, _RGBA: 4}
_DEPTHS = {_GREY: (1, 2, 4, 8, 16), _PALETTE: (1, 2, 4, 8)}
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
"""Pillow's, by the bytes of a pixel."""
_ADAM7 = [
    *((0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4)),
    *((2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)),
]
"""The first row and column of each interlaced pass, and its steps."""
_HEADER = struct.Struct(">IIBB2xB")
_CHUNK_START = struct.Struct(">I4s")
_DATA_CHUNK_BYTES = 8192
_FILTERED_AT_ONCE = 1 << 18


class _Header(NamedTuple):
    """The fields of a PNG's header."""

    width: int
    height: int
    depth: int
    colour: int
    interlace: int

    @property
    def filtered_bytes(self) -> int:
        total = 0
        for top, left, down, across in _ADAM7 if self.interlace else [(0, 0, 1, 1)]:
            if bits := len(range(left, self.width, across)) * _SAMPLES[self.colour] * self.depth:
                total += len(range(top, self.height, down)) * (1 + (bits + 7) // 8)
        return total


def _chunks(data: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Up to the end mark. An ancillary chunk that fails its checksum is left out."""
    start, kind = len(SIGNATURE), b""
    while kind != b"IEND":
        size, kind = _CHUNK_START.unpack_from(data, start)
        body, start = data[start + 8 : start + 8 + size], start + size + 12
        is_critical = kind[:1].isupper()
        if is_critical and kind not in (b"IHDR", b"PLTE", b"IDAT", b"IEND"):
            raise damaged("PNG")
        if struct.unpack_from(">I", data, start - 4)[0] == zlib.crc32(body, zlib.crc32(kind)):
            yield kind, body
        elif is_critical:
            raise damaged("PNG")


def decode(data: bytes, channels: int, dtype: DType) -> Array:
    """As uint8 or uint16. With `channels` at 0, the file says how many there are."""
    try:
        chunks = list(_chunks(data))
        kinds = [kind for kind, _ in chunks]
        header, before = _Header(*_HEADER.unpack(chunks[0][1])), chunks[: kinds.index(b"IDAT")]
        if header.colour not in _SAMPLES or header.depth not in _DEPTHS.get(header.colour, (8, 16)):
            raise damaged("PNG")
        check_size(header.height, header.width)
        samples = _samples(header, b"".join(body for kind, body in chunks if kind == b"IDAT"))
        colours, alpha = _colours_and_alpha(header, samples, before)
    except (struct.error, zlib.error, ValueError):
        raise damaged("PNG") from None
    if header.colour == _PALETTE:
        channels = channels or 3 + (alpha is not None)
    channels = channels or _SAMPLES[header.colour]
    if channels < 3 and colours.shape[2] == 3:
        colours = png_grey.to_grey(colours, before, narrows=dtype == np.uint8)
    pixels = np.empty((header.height, header.width, channels), colours.dtype)
    pixels[..., : 1 if channels < 3 else 3] = colours
    if channels % 2 == 0:  # TensorFlow's opaque is that of the stored depth, so 1 for one bit.
        pixels[..., -1] = 2**header.depth - 1 if alpha is None else alpha
    if pixels.dtype == dtype:
        return pixels
    return (pixels >> 8).astype(dtype) if dtype == np.uint8 else pixels.astype(dtype) * 0x101


def _samples(header: _Header, compressed: bytes) -> Array:
    from PIL import Image

    filtered = zlib.decompressobj().decompress(compressed, header.filtered_bytes)
    if len(filtered) < header.filtered_bytes:  # Pillow would leave the other rows black.
        raise damaged("PNG")
    stored, count = zlib.compress(filtered, 0), _SAMPLES[header.colour]

    def unfiltered(mode: str, layout: str) -> Array:
        image = Image.frombytes(mode, header[:2], stored, "zip", layout, header.interlace)
        return np.asarray(image).reshape(header.height, header.width, -1)

    if header.depth < 8:
        return unfiltered("P", f"P;{header.depth}")
    if mode := _MODES.get(count * header.depth // 8):
        return unfiltered(mode, mode).view(f">u{header.depth // 8}").astype(f"uint{header.depth}")
    high, low = (unfiltered(_MODES[count], f"{_MODES[count]};16{end}") for end in "BL")
    return np.asarray(high.astype(np.uint16) << 8 | low)


def _colours_and_alpha(
    header: _Header, samples: Array, chunks: list[tuple[bytes, bytes]]
) -> tuple[Array, Array | None]:
    if header.colour in (_GREY_ALPHA, _RGBA):
        return samples[..., :-1], samples[..., -1]
    if header.colour == _PALETTE:
        return _looked_up(header, samples[..., 0], chunks)
    most, alpha = 2**header.depth - 1, None
    opaque = np.iinfo(samples.dtype).max
    for kind, body in chunks:
        if kind == b"tRNS" and len(body) == 2 * samples.shape[2] and alpha is None:
            alpha = (samples != np.frombuffer(body, ">u2") & most).any(axis=2) * opaque
    return samples * (opaque // most), alpha


def _looked_up(
    header: _Header, indices: Array, chunks: list[tuple[bytes, bytes]]
) -> tuple[Array, Array | None]:
    """An index beyond the palette is opaque black."""
    (_, palette), *later = chunks[[kind for kind, _ in chunks].index(b"PLTE") :]
    size = min(len(palette) // 3, 2**header.depth)
    if len(palette) % 3 or not 0 < len(palette) <= 3 * 256:
        raise damaged("PNG")
    colours = np.frombuffer(palette.ljust(3 * 256, b"\0"), np.uint8).reshape(256, 3)[indices]
    for kind, body in later:
        if kind == b"tRNS" and 0 < len(body) <= size:
            return colours, np.frombuffer(body.ljust(256, b"\xff"), np.uint8)[indices]
    return colours, None


def encode(pixels: Array, level: int) -> bytes:
    """With libpng's choice of filters and its settings of zlib, and so the same bytes."""
    height, width, channels = pixels.shape
    colour = (_GREY, _GREY_ALPHA, _RGB, _RGBA)[channels - 1]
    header = _Header(width, height, 8 * pixels.itemsize, colour, 0)
    rows = pixels.astype(pixels.dtype.newbyteorder(">"), "C").view(np.uint8).reshape(height, -1)
    stream = _deflated(_filtered(rows, channels * pixels.itemsize), header.filtered_bytes, level)
    starts = range(0, len(stream), _DATA_CHUNK_BYTES)
    parts = [b"IDAT" + stream[start : start + _DATA_CHUNK_BYTES] for start in starts]
    return SIGNATURE + b"".join(
        struct.pack(">I", len(part) - 4) + part + struct.pack(">I", zlib.crc32(part))
        for part in (b"IHDR" + _HEADER.pack(*header), *parts, b"IEND")
    )


def _filtered(rows: Array, step: int) -> Iterator[bytes]:
    """Each row by the first of the filters whose signed bytes are least in sum."""
    padded, batch = np.pad(rows, [(1, 0), (step, 0)]), _FILTERED_AT_ONCE // rows.shape[1] + 1
    tried = [0, *[1] * (rows.shape[1] > step), *[2] * (len(rows) > 1)]
    tried += [3, 4] * (len(tried) == 3)
    for start in range(0, len(rows), batch):
        block = padded[start : start + batch + 1].astype(np.int16)
        left, up, corner = block[1:, :-step], block[:-1, step:], block[:-1, :-step]
        nearest = np.abs([up - corner, left - corner, left + up - 2 * corner]).argmin(axis=0)
        guesses = [0 * up, left, up, (left + up) // 2, nearest.choose([left, up, corner])]
        errors = (block[1:, step:] - np.stack(guesses)[tried]).astype(np.int8)
        for row, best in enumerate(np.abs(errors, dtype=np.int16).sum(axis=2).argmin(axis=0)):
            yield bytes([tried[best]]) + errors[best, row].tobytes()


def _deflated(rows: Iterator[bytes], size: int, level: int) -> bytes:
    """A small image gets a small window, and states the least one that would do."""
    window, stated = (min(max((size + spare - 1).bit_length(), 8), 15) for spare in (262, 0))
    deflater = zlib.compressobj(level, zlib.DEFLATED, window, 9, zlib.Z_FILTERED)
    stream = b"".join(map(deflater.compress, rows)) + deflater.flush()
    start = (stated - 8) << 12 | zlib.DEFLATED << 8 | stream[1] & 0xE0
    return struct.pack(">H", start + 31 - start % 31) + stream[2:]
