"""Image files that Pillow would not write, made byte by byte."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

_ADAM7 = (0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)  # fmt: skip


def chunk(kind, body=b""):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def gamma(value):
    return chunk(b"gAMA", struct.pack(">I", value))


def png(samples, *chunks, colour=2, depth=8, interlace=0):
    """`samples` are rows of pixels of numbers. `chunks` come before them."""
    samples, rows = np.array(samples), []
    for top, left, down, across in _ADAM7 if interlace else [(0, 0, 1, 1)]:
        for row in samples[top::down, left::across]:
            bits = row.reshape(-1, 1) >> np.arange(depth)[::-1] & 1
            rows += [b"\0" + np.packbits(bits).tobytes()] * bool(row.size)
    header = struct.pack(">IIBB2xB", *samples.shape[1::-1], depth, colour, interlace)
    data = chunk(b"IDAT", zlib.compress(b"".join(rows)))
    return b"".join([b"\x89PNG\r\n\x1a\n", chunk(b"IHDR", header), *chunks, data, chunk(b"IEND")])


def gif_frame(indices, left=0, top=0, *, disposal=0, transparent=None, palette=b"", interlace=0):
    """Its palette, if it has one, is of 4 colours. Each code follows a clear code."""
    indices = np.array(indices)
    rows = [indices[0::8], indices[4::8], indices[2::4], indices[1::2]] if interlace else [indices]
    codes = [code for index in np.concatenate(rows).flat for code in (4, index)] + [5]
    packed = np.packbits(np.c_[codes] >> np.arange(3) & 1, bitorder="little").tobytes()
    blocks = [packed[start : start + 255] for start in range(0, len(packed), 255)]
    control = bytes([disposal << 2 | (transparent is not None), 0, 0, transparent or 0])
    flags = 0x81 * bool(palette) | 0x40 * interlace
    place = struct.pack("<4HB", left, top, *indices.shape[::-1], flags)
    data = b"".join(bytes([len(block)]) + block for block in blocks)
    return b"!\xf9\4" + control + b"\0," + place + palette + b"\2" + data + b"\0"


def gif(palette, *frames, size=(9, 9)):
    return b"GIF89a" + struct.pack("<HHB2x", *size, 0x81) + palette + b"".join(frames) + b";"


def saved(pixels, kind, mode=None, **options):
    image = Image.fromarray(pixels)
    image.convert(mode or image.mode).save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()
