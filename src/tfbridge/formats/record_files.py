"""TFRecord files, plain or compressed."""

import zlib

from tfbridge.errors import InvalidInput
from tfbridge.formats.checkpoint.checksum import checksum_bytes

_LENGTH, _CHECKSUM = 8, 4
_HEADER = _LENGTH + _CHECKSUM
_GZIP_OR_ZLIB = zlib.MAX_WBITS + 32


def _starts_with_record(data: bytes) -> bool:
    return checksum_bytes(data[:_LENGTH]) == data[_LENGTH:_HEADER]


def _inflated(data: bytes) -> bytes:
    """Empty if it is not compressed. Files that were joined are several streams."""
    parts = []
    try:
        while data:
            stream = zlib.decompressobj(_GZIP_OR_ZLIB)
            parts.append(stream.decompress(data))
            data = stream.unused_data
    except zlib.error:
        return b""
    return b"".join(parts)


def parse_records(data: bytes, name: str) -> list[bytes] | None:
    """None if `data` is not a TFRecord file."""
    if not _starts_with_record(data) and not _starts_with_record(data := _inflated(data)):
        return None
    records, at = list[bytes](), 0
    while at < len(data):
        header = data[at : at + _HEADER]
        end = at + _HEADER + int.from_bytes(header[:_LENGTH], "little")
        record, stored = data[at + _HEADER : end], data[end : end + _CHECKSUM]
        if not _starts_with_record(header) or checksum_bytes(record) != stored:
            raise InvalidInput(f"{name} is damaged or cut short in record {len(records) + 1}")
        records.append(record)
        at = end + _CHECKSUM
    return records
