"""Between encoded text and code points."""

import codecs
import sys
from collections.abc import Iterator
from functools import cache
from operator import itemgetter
from pathlib import Path
from typing import TypedDict, Unpack

import numpy as np

from tfbridge.dialects.tf.calling import Invalid, NotSupported
from tfbridge.dialects.tf.dimensions import check_rank
from tfbridge.ir import Array
from tfbridge.kernels.common.expectations import expect
from tfbridge.kernels.numpy import rows
from tfbridge.kernels.numpy.operands import expect_one_of, items
from tfbridge.kernels.numpy_registry import numpy_kernel, object_array

_SURROGATES = range(0xD800, 0xE000)
_LAST_CONTROL = 0x1F
_MARKED_CODECS = "utf-16", "utf-32"
_MARK_FAULTS = "tfbridge-mark-faults"
_NOT_CHARACTER_SETS = ("idna", "punycode", "raw-unicode-escape", "unicode-escape", "utf-7")


def _mark_fault(fault: UnicodeError) -> tuple[str, int]:
    """Valid text holds no surrogate, so one can stand for bad bytes, and tell how many."""
    assert isinstance(fault, UnicodeDecodeError)
    return chr(_SURROGATES[fault.end - fault.start]), fault.end


codecs.register_error(_MARK_FAULTS, _mark_fault)


def _codec(encoding: str) -> str:
    try:
        if (name := codecs.lookup(encoding).name) not in _NOT_CHARACTER_SETS and "a".encode(name):
            return name
    except (LookupError, ValueError):
        pass
    raise NotSupported(f"does not know the encoding {encoding!r}")


def _byte_order(text: bytes, codec: str) -> tuple[str, int]:
    """The exact codec, and the length of the byte order mark. Without one, text is big-endian."""
    if codec not in _MARKED_CODECS:
        return codec, 0
    for exact in f"{codec}-le", f"{codec}-be":
        if text.startswith(mark := "\ufeff".encode(exact)):
            return exact, len(mark)
    return exact, 0


def _is_surrogate(points: Array) -> Array:
    return (points >= _SURROGATES.start) & (points < _SURROGATES.stop)


def _strings(texts: Array, codec: str) -> Iterator[tuple[str, int]]:
    """Each decoded, with faults marked, and the length of its byte order mark.

    TensorFlow has one ICU converter read them all, so the first byte order holds for the rest. It
    is forgotten only where a string ends with its first character, or with a fault.
    """
    if codec not in _MARKED_CODECS:
        yield from ((text.decode(codec, _MARK_FAULTS), 0) for text in items(texts))
        return
    known = None
    for text in items(texts):
        exact, skipped = (known, 0) if known else _byte_order(text, codec)
        decoded = text[skipped:].decode(exact, _MARK_FAULTS)
        is_brief = not known and len(decoded) <= 1 and decoded < "\U00010000"
        known = None if is_brief or (decoded and ord(decoded[-1]) in _SURROGATES) else exact
        yield decoded or "\uffff" * bool(skipped), skipped  # That is ICU's sign for no character.


def _decode(texts: Array, codec: str) -> tuple[Array, Array]:
    """All the code points, with faults marked, and how many each string has."""
    decoded = [text for text, _ in _strings(texts, codec)]
    points = np.frombuffer("".join(decoded).encode("utf-32-le", "surrogatepass"), "<i4")
    return points, rows.lengths_of(decoded)


def _byte_starts(texts: Array, codec: str, points: Array, lengths: Array) -> Array:
    """A byte order mark counts as part of the first character."""
    distinct, places = np.unique(points, return_inverse=True)
    exact, _ = _byte_order(b"", codec)
    widths = [
        point - _SURROGATES.start if point in _SURROGATES else len(chr(point).encode(exact))
        for point in items(distinct)
    ]
    offsets = rows.splits_of(np.array(widths, np.int64)[places])
    starts = offsets[:-1] - offsets[rows.splits_of(lengths)[:-1]].repeat(lengths)
    if codec not in _MARKED_CODECS:
        return np.asarray(starts)
    marks = np.array([mark for _, mark in _strings(texts, codec)], np.int64)
    return np.asarray(starts + (starts > 0) * marks.repeat(lengths))


def _repaired(
    points: Array, lengths: Array, errors: str, replacement: int, replace_controls: bool = False
) -> tuple[Array, Array, Array]:
    """The code points with faults dealt with, their row splits, and which of them were kept."""
    expect_one_of(errors, "errors", "strict", "replace", "ignore")
    expect(0 <= replacement <= sys.maxunicode, f"cannot replace with the code point {replacement}")
    is_bad = _is_surrogate(points) | (points < 0) | (points > sys.maxunicode)
    if errors == "strict" and is_bad.any():
        number = rows.row_numbers(lengths)[is_bad.argmax()]
        raise Invalid(f"found string {number} not to be valid text")
    if replace_controls:
        is_bad |= points <= _LAST_CONTROL
    kept = ~is_bad | (errors != "ignore")
    splits = rows.splits_of(kept)[rows.splits_of(lengths)]
    return np.where(is_bad, replacement, points)[kept], splits, kept


def _encode(points: Array, splits: Array, encoding: str) -> Array:
    expect_one_of(encoding, "output_encoding", "UTF-8", "UTF-16-BE", "UTF-32-BE")
    text = points.astype("<i4").tobytes().decode("utf-32-le", "replace")
    return object_array([row.encode(encoding) for row in rows.cut(text, splits)])


class _Decoding(TypedDict):
    """The attributes that say how to read text, and what to do about bytes that are none."""

    input_encoding: str
    errors: str
    replacement_char: int
    replace_control_characters: bool


_repairs = itemgetter("errors", "replacement_char", "replace_control_characters")


@numpy_kernel("UnicodeDecode")
def decode(texts: Array, **decoding: Unpack[_Decoding]) -> tuple[Array, Array]:
    decoded = _decode(texts, _codec(decoding["input_encoding"]))
    points, splits, _ = _repaired(*decoded, *_repairs(decoding))
    return splits, points


@numpy_kernel("UnicodeDecodeWithOffsets")
def decode_with_offsets(texts: Array, **decoding: Unpack[_Decoding]) -> tuple[Array, Array, Array]:
    decoded = _decode(texts, codec := _codec(decoding["input_encoding"]))
    points, splits, kept = _repaired(*decoded, *_repairs(decoding))
    return splits, points, _byte_starts(texts, codec, *decoded)[kept]


@numpy_kernel("UnicodeEncode")
def encode(
    points: Array, splits: Array, *, errors: str, output_encoding: str, replacement_char: int
) -> Array:
    check_rank(points.shape, "code points", 1)
    lengths = rows.checked_lengths(splits, len(points))
    return _encode(*_repaired(points, lengths, errors, replacement_char)[:2], output_encoding)


@numpy_kernel("UnicodeTranscode")
def transcode(texts: Array, *, output_encoding: str, **decoding: Unpack[_Decoding]) -> Array:
    decoded = _decode(texts, _codec(decoding["input_encoding"]))
    if decoding["errors"] == "strict" and decoding["replace_control_characters"]:
        expect((decoded[0] > _LAST_CONTROL).all(), "found a control character")
    points, splits, _ = _repaired(*decoded, *_repairs(decoding))
    return _encode(points, splits, output_encoding).reshape(texts.shape)


@cache
def _script_runs() -> tuple[Array, Array]:
    lines = Path(__file__).with_name("unicode_scripts.txt").read_text("ascii").splitlines()
    runs = [word.split(":") for line in lines if not line.startswith("#") for word in line.split()]
    return np.array([int(start, 16) for start, _ in runs]), np.array([int(n) for _, n in runs])


@numpy_kernel("UnicodeScript")
def script(points: Array) -> Array:
    """The last run, past all code points, also serves negative numbers."""
    starts, scripts = _script_runs()
    return np.asarray(scripts[starts.searchsorted(points, "right") - 1])
