"""TFRecord files, plain or compressed."""

import io
import zlib
from collections.abc import Iterator
from typing import IO

from tfbridge.errors import InvalidInput
from tfbridge.formats.checkpoint.checksum import checksum_bytes

_LENGTH, _CHECKSUM = 8, 4
_HEADER = _LENGTH + _CHECKSUM
_GZIP_OR_ZLIB = zlib.MAX_WBITS + 32
_CHUNK = 1 << 16


def parse_records(data: bytes, name: str) -> list[bytes] | None:
    """None if `data` is not a TFRecord file."""
    file = io.BytesIO(data)
    return list(read_records(file, name)) if holds_records(file) else None


def holds_records(file: IO[bytes]) -> bool:
    """Whether it starts with a record. It leaves the file at its start."""
    try:
        head = b""
        for chunk in _contents(file):
            if len(head := head + chunk) >= _HEADER:
                break
        return _is_header(head)
    except (zlib.error, EOFError):
        return False
    finally:
        file.seek(0)


def read_records(file: IO[bytes], name: str) -> Iterator[bytes]:
    """One at a time. A length is trusted only as far as the file bears it out."""
    pending, count = bytearray(), 0
    try:
        for chunk in _contents(file):
            pending += chunk
            while len(header := bytes(pending[:_HEADER])) == _HEADER:
                if not _is_header(header):
                    raise EOFError
                end = _HEADER + int.from_bytes(header[:_LENGTH], "little")
                if len(pending) < end + _CHECKSUM:
                    break
                record = bytes(pending[_HEADER:end])
                if checksum_bytes(record) != pending[end : end + _CHECKSUM]:
                    raise EOFError
                del pending[: end + _CHECKSUM]
                count += 1
                yield record
        if pending:
            raise EOFError
    except (zlib.error, EOFError):
        raise InvalidInput(f"{name} is damaged or cut short in record {count + 1}") from None


def _is_header(data: bytes) -> bool:
    return checksum_bytes(data[:_LENGTH]) == data[_LENGTH:_HEADER]


def _contents(file: IO[bytes]) -> Iterator[bytes]:
    """In chunks, inflated if need be. Compressed files that were joined are several streams."""
    data = file.read(_CHUNK)
    if _is_header(data):
        while data:
            yield data
            data = file.read(_CHUNK)
    while data:
        stream = zlib.decompressobj(_GZIP_OR_ZLIB)
        while not stream.eof:
            data = data or file.read(_CHUNK)
            if not (inflated := stream.decompress(data, _CHUNK)) and not data:
                raise EOFError
            yield inflated
            data = stream.unconsumed_tail
        data = stream.unused_data or file.read(_CHUNK)
