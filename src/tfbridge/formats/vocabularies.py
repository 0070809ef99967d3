"""Vocabulary files, read as TensorFlow reads them: as bytes, whatever their encoding."""

import codecs

from tfbridge.ir import Operation

_BYTE_ORDER_MARKS = codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE


def vocabulary_lines(op: Operation, data: bytes, name: str, size: int) -> list[bytes]:
    """The first `size` lines, or all if that is negative. `op` reads the file."""
    lines = data.removesuffix(b"\r").replace(b"\r\n", b"\n").removesuffix(b"\n").split(b"\n")
    if size > len(lines):
        raise op.error(f"needs {size} lines, but {name} has {len(lines)}")
    lines = lines if size < 0 else lines[:size]
    if b"" in lines:
        raise op.error(f"finds no word on line {lines.index(b'') + 1} of {name}")
    if data.startswith(_BYTE_ORDER_MARKS):
        op.warn(
            f"reads {name}, which starts with a byte-order mark; as in TensorFlow, the mark is "
            "part of the first word",
            "to look that word up without the mark, save the file as UTF-8 with none",
        )
    return lines
