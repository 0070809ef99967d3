"""The parts that a partitioned variable is stored in."""

import re
from collections.abc import Sequence

from tfbridge.errors import Error
from tfbridge.formats.protos import Message

Region = tuple[slice, ...]

_EXTENT = r"(?:-|\d{1,18},\d{1,18})"
_SPEC = re.compile(rf"((?:\d{{1,18}} )+)({_EXTENT}(?::{_EXTENT})*)")
_WHOLE = -1


def parse_slice_spec(spec: str) -> tuple[tuple[int, ...], Region]:
    """The whole shape and the part, from the form that RestoreV2 takes: `10 4 5,5:-`."""
    match = _SPEC.fullmatch(spec)
    if not match or len(match[1].split()) != len(match[2].split(":")):
        raise Error(f"'{spec}' does not describe a slice of a tensor")
    shape = tuple(map(int, match[1].split()))
    pairs = [each.replace("-", f"0,{_WHOLE}").split(",") for each in match[2].split(":")]
    return shape, region_of([(int(start), int(length)) for start, length in pairs], shape)


def extents_of(part: Message) -> list[tuple[int, int]]:
    """The start and length in each dimension of a TensorSliceProto."""
    return [(e.start, e.length if e.HasField("length") else _WHOLE) for e in part.extent]


def region_of(extents: Sequence[tuple[int, int]], shape: Sequence[int]) -> Region:
    region = tuple(
        slice(start, size if length == _WHOLE else start + length)
        for (start, length), size in zip(extents, shape, strict=False)
    )
    fits = all(0 <= s.start <= s.stop <= size for s, size in zip(region, shape, strict=False))
    if len(extents) != len(shape) or not fits:
        raise Error(f"a slice does not fit in the shape {list(shape)}")
    return region


def shape_of(region: Region) -> tuple[int, ...]:
    return tuple(max(each.stop - each.start, 0) for each in region)


def overlap(first: Region, second: Region) -> Region:
    pairs = zip(first, second, strict=True)
    return tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)


def within(part: Region, outer: Region) -> Region:
    """`part`, counted from the corner of `outer`."""
    pairs = zip(part, outer, strict=True)
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in pairs)


def slice_key(name: bytes, extents: Sequence[tuple[int, int]]) -> bytes:
    """The index key of one part, in a code whose bytes sort as its numbers do."""
    escaped = re.sub(rb"[\0\xff]", lambda m: m[0] + bytes([0xFF - m[0][0]]), name)
    rank = bytes([1, len(extents)]) if extents else b"\0"
    numbers = b"".join(_signed(number) for extent in extents for number in extent)
    return b"\0" + escaped + b"\0\1" + rank + numbers


def _signed(number: int) -> bytes:
    size = (~number if number < 0 else number).bit_length() // 7 + 1
    header = ((1 << size) - 1) << 7 * size
    return (number % (1 << 8 * size) ^ header).to_bytes(size, "big")
