"""Raw bytes, CSV, base64 and compressed data."""

import base64
import re
import zlib
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from tfbridge.dialects.tf.calling import Invalid, NotSupported
from tfbridge.errors import plural
from tfbridge.ir import Array, to_bytes
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.common.operands import DType
from tfbridge.kernels.numpy.operands import (
    MOST_ELEMENTS,
    bounded,
    count,
    expect_one_of,
    items,
    mapped,
    quoted,
    zeros,
)
from tfbridge.kernels.numpy.text.numerals import read_numbers
from tfbridge.kernels.numpy_registry import numpy_kernel, object_array

MOST_INFLATED_BYTES = MOST_ELEMENTS

_BASE64 = re.compile(rb"[\w-]*+={0,2}")
_WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}
_QUOTED_FIELD = rb'"((?:[^"]|"")*+)"'


def _numbers(
    texts: list[bytes], shape: Sequence[int], width: int, dtype: DType, little: bool
) -> Array:
    expect(width % dtype.itemsize == 0, f"cannot read {plural(width, 'byte')} as {dtype}")
    data = b"".join(texts)
    numbers = (
        np.frombuffer(data, np.uint8) != 0 if dtype.kind == "b" else np.frombuffer(data, dtype)
    )
    return (numbers if little else numbers.byteswap()).reshape(*shape, width // dtype.itemsize)


@numpy_kernel("DecodeRaw")
def decode_raw(texts: Array, *, out_type: DType, little_endian: bool) -> Array:
    widths = set(map(len, listed := items(texts)))
    expect(len(widths) <= 1, f"needs strings of one length, not {sorted(widths)[:2]}")
    return _numbers(listed, texts.shape, max(widths, default=0), out_type, little_endian)


@numpy_kernel("DecodePaddedRaw")
def decode_padded_raw(
    texts: Array, length: Array, *, out_type: DType, little_endian: bool
) -> Array:
    _, width = bounded(texts.size, count(length, "a length"))
    expect(width, "needs a length of 1 or more")
    padded = [text[:width].ljust(width, b"\0") for text in items(texts)]
    return _numbers(padded, texts.shape, width, out_type, little_endian)


def _csv_fields(record: bytes, delimiter: bytes, has_quotes: bool, most: int | None) -> list[bytes]:
    """It reads no further than it must."""
    if not record:
        return []
    if not re.search(rb'["\r\n]', record):
        return record.split(delimiter)[:most]
    end = re.escape(delimiter)
    plain = (
        rb'([^%s"\r\n]*+)|%s' % (end, _QUOTED_FIELD) if has_quotes else rb"([^%s\r\n]*+)()" % end
    )
    field, position = re.compile(rb"(?:%s)(?:%s|\Z)" % (plain, end)), 0
    fields: list[bytes] = []
    while len(fields) != most:
        if not (match := field.match(record, position)):
            raise Invalid(f"found a stray quote or line break in the record {quoted(record)}")
        fields.append(match[1] if match[1] is not None else match[2].replace(b'""', b'"'))
        position = match.end()
        if position == len(record) and not (match[0] and record.endswith(delimiter)):
            break
    return fields


def _csv_column(fields: list[bytes], default: Array, missing: bytes, number: int) -> Array:
    expect(default.ndim <= 1 and default.size <= 1, f"needs at most one default for field {number}")
    present = [field not in (b"", missing) for field in fields]
    column = zeros([len(fields)], default.dtype)
    if not all(present):
        expect(default.size, f"needs field {number}, which record {present.index(False)} lacks")
        column[:] = default
    given = [field for field, is_present in zip(fields, present, strict=True) if is_present]
    is_text = default.dtype == object
    column[np.array(present, bool)] = (
        object_array(given) if is_text else read_numbers(given, default.dtype)
    )
    return column


@numpy_kernel("DecodeCSV")
def decode_csv(
    records: Array,
    defaults: list[Array],
    *,
    field_delim: str,
    use_quote_delim: bool,
    na_value: str,
    select_cols: Sequence[int],
) -> list[Array]:
    delimiter, selected = to_bytes(field_delim), select_cols or range(len(defaults))
    expect(len(delimiter) == 1, f"needs a delimiter of one byte, not {field_delim!r}")
    expect(len(selected) == len(defaults), "needs a default for each selected column")
    expect(all(a < b for a, b in pairwise([-1, *selected])), "needs select_cols to rise from 0")
    width = selected[-1] + 1
    most = width if select_cols else None
    table = [_csv_fields(record, delimiter, use_quote_delim, most) for record in items(records)]
    for number, fields in enumerate(table):
        if len(fields) != width:
            raise Invalid(f"needs {plural(width, 'field')}, but record {number} has {len(fields)}")
    columns = (
        _csv_column([row[n] for row in table], default, to_bytes(na_value), n)
        for n, default in zip(selected, defaults, strict=True)
    )
    return [column.reshape(records.shape) for column in columns]


@numpy_kernel("EncodeBase64")
def encode_base64(texts: Array, *, pad: bool) -> Array:
    return mapped(lambda text: base64.urlsafe_b64encode(text).rstrip(b"" if pad else b"="), texts)


@numpy_kernel("DecodeBase64")
def decode_base64(texts: Array) -> Array:
    def decode(text: bytes) -> bytes:
        is_ragged = len(text) % 4 != 0 if text.endswith(b"=") else len(text) % 4 == 1
        if is_ragged or not _BASE64.fullmatch(text):
            raise Invalid(f"cannot read {quoted(text)} as base64 in the alphabet with - and _")
        return base64.urlsafe_b64decode(text + b"==")

    return mapped(decode, texts)


@numpy_kernel("DecodeCompressed")
def decode_compressed(texts: Array, *, compression_type: str) -> Array:
    expect_one_of(compression_type, "compression_type", "", *_WINDOW_BITS)
    room = MOST_INFLATED_BYTES

    def inflate(text: bytes) -> bytes:
        nonlocal room
        parts = []
        while text:  # Streams may follow each other.
            stream = zlib.decompressobj(_WINDOW_BITS[compression_type])
            try:
                parts.append(stream.decompress(text, room + 1))
            except zlib.error:
                raise Invalid(f"found its {compression_type} data damaged") from None
            room, text = room - len(parts[-1]), stream.unused_data
            if room < 0:
                raise NotSupported(f"would inflate its data to over {MOST_INFLATED_BYTES} bytes")
        return b"".join(parts)

    return mapped(inflate, texts) if compression_type else texts
