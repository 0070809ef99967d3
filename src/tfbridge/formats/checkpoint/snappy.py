"""Snappy decompression. Early releases of TensorFlow compressed the blocks of an index."""

from tfbridge.errors import Error
from tfbridge.formats.tensors import read_varints

_LITERAL, _NEAR_COPY, _COPY = 0, 1, 2


def decompress(data: bytes) -> bytes:
    (size,), position = read_varints(data, 1)
    output = bytearray()

    def take(count: int) -> bytes:
        nonlocal position
        position += count
        if position > len(data):
            raise Error("a compressed block is cut short")
        return data[position - count : position]

    def number(width: int) -> int:
        return int.from_bytes(take(width), "little")

    while position < len(data):
        length, kind = divmod(number(1), 4)
        if kind == _LITERAL:
            output += take(1 + (length if length < 60 else number(length - 59)))
            continue
        if kind == _NEAR_COPY:
            length, distance = 4 + length % 8, length // 8 << 8 | number(1)
        else:
            length, distance = 1 + length, number(2 if kind == _COPY else 4)
        if not 0 < distance <= len(output):
            raise Error("a compressed block copies from before its start")
        start = len(output) - distance
        output += (output[start : start + length] * (length // distance + 1))[:length]
    if len(output) != size:
        raise Error("a compressed block does not have the size that it states")
    return bytes(output)
