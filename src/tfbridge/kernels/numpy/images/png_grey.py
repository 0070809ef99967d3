"""Colour to grey as libpng 1.6.43 has it: in linear light, if the file states its gamma."""

import math
import struct
import zlib
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile

import numpy as np

from tfbridge.ir import Array

Chunks = Sequence[tuple[bytes, bytes]]

_WEIGHTS = np.array([9797, 19234, 3737], np.uint32)
"""Of red, green and blue, out of 2^15."""
_ONE, _SRGB_GAMMA = 100_000, 45_455
"""Gammas are in fixed point."""
_SRGB_PROFILES = {
    *((3048, 0x3B8772B9), (3052, 0x427EBB21), (60988, 0x306FD8AE), (60960, 0xBBEF7812)),
    *((3024, 0x5D5129CE), (3144, 0x182EA552), (3144, 0xF29E526D)),
}
"""The length and CRC-32 of each ICC profile that libpng takes for sRGB."""
_LONGEST_PROFILE = 8_000_000


def to_grey(colours: Array, chunks: Chunks, narrows: bool) -> Array:
    """`chunks` precede the pixels. If it `narrows`, only the high byte of 16 bits is wanted."""
    chunks = list(takewhile(lambda chunk: chunk[0] != b"PLTE", chunks))
    gamma, bits = _file_gamma(chunks), 8 * colours.itemsize
    if _is_one(gamma) and _is_one(_inverse(gamma)):
        return _weighed(colours, rounds=bits == 16).astype(colours.dtype)
    shift = 0
    if bits == 16:  # Its tables are smaller where fewer bits count.
        stated = [max(body[:3]) for kind, body in chunks if kind == b"sBIT" and len(body) >= 3]
        shift = 16 - max(min([16, *stated[:1], 11 if narrows else 16]), 8)
    to_linear, from_linear, unchanged = _tables(gamma, bits, shift, narrows and bits == 16)
    mixed = from_linear[_weighed(to_linear[colours >> shift], rounds=True) >> shift]
    is_grey = (colours == colours[..., :1]).all(axis=2, keepdims=True)
    return np.asarray(np.where(is_grey, unchanged[colours[..., :1] >> shift], mixed))


def _weighed(colours: Array, rounds: bool) -> Array:
    return np.asarray((colours @ _WEIGHTS + (rounds << 14) >> 15)[..., None])


def _is_one(gamma: float) -> bool:
    return abs(gamma - _ONE) <= _ONE // 20


def _inverse(gamma: int) -> int:
    return math.floor(_ONE**2 / gamma + 0.5)


@lru_cache(4)
def _tables(gamma: int, bits: int, shift: int, narrows: bool) -> list[Array]:
    """To linear light, back from it, and for pixels that are grey already."""
    most, levels = 2**bits - 1, 2 ** (bits - shift)

    def raised(fractions: Array, power: int) -> Array:
        return np.asarray(np.floor(most * fractions ** (power * 1e-5) + 0.5), f"uint{bits}")

    screen = _inverse(gamma)
    powers = [_ONE if _is_one(each) else each for each in (screen, _inverse(screen), _ONE)]
    tables = [raised(np.arange(levels) / (levels - 1), power) for power in powers]
    if narrows:
        halfway = (np.arange(255) * 0x101 + 128) / most
        bounds = raised(halfway, math.floor(gamma * 1e-5 * screen + 0.5)).astype(int)
        bounds = (bounds * (levels - 1) + 2**15) // most
        tables[2] = (bounds.searchsorted(np.arange(levels)) * 0x101).astype(np.uint16)
    return tables


def _file_gamma(chunks: Chunks) -> int:
    """sRGB prevails over another gamma. After a chunk that makes no sense, none counts."""
    gamma, is_srgb, has_gamma = _ONE, False, False
    for kind, body in chunks:
        if kind == b"gAMA" and len(body) == 4:
            if has_gamma or not 16 <= (stated := int.from_bytes(body)) <= 625_000_000:
                break
            if not is_srgb or _is_one(gamma * _ONE / stated):
                gamma, has_gamma = stated, True
        elif kind == b"sRGB" and len(body) == 1:
            if is_srgb or body[0] > 3:
                break
            gamma, is_srgb = _SRGB_GAMMA, True
        elif kind == b"iCCP" and len(body) >= 14:
            if is_srgb or (profile := _profile(body)) is None:
                break
            if (len(profile), zlib.crc32(profile)) in _SRGB_PROFILES:
                gamma, is_srgb = _SRGB_GAMMA, True
        elif kind == b"cHRM" and len(body) == 32:
            points = list(struct.iter_unpack(">II", body))
            if points[0][1] < 5 or any(x + y > _ONE for x, y in points):
                break
    return gamma


def _profile(body: bytes) -> bytes | None:
    """None unless it is a whole ICC profile for RGB."""
    try:
        profile = zlib.decompressobj().decompress(body.partition(b"\0")[2][1:], _LONGEST_PROFILE)
    except zlib.error:
        return None
    size = int.from_bytes(profile[:4])
    is_for_rgb = (profile[16:20], profile[36:40]) == (b"RGB ", b"acsp")
    return profile[:size] if is_for_rgb and 132 <= size <= len(profile) else None
