"""Reading and writing users' files: clear errors, and never half an output."""

import codecs
import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from tfbridge.errors import Error

PathLike = str | os.PathLike[str]


def read_bytes(path: PathLike) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None


def decode_text(data: bytes) -> str:
    """Text as editors save it: any byte-order mark, any line ends. Stray bytes are kept."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "replace")
    else:
        text = data.decode("utf-8-sig", "surrogateescape")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: PathLike) -> str:
    return decode_text(read_bytes(path))


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a draft path beside `path`, which takes its place only if the block succeeds."""
    target = Path(path)
    try:
        if target.exists() and not target.is_file() and not target.is_dir():
            yield target  # A device or pipe, such as /dev/stdout, cannot be replaced.
            return
        target = target.resolve()
        draft = target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.partial")
        try:
            yield draft
            draft.replace(target)
        finally:
            if draft.is_dir():
                shutil.rmtree(draft, ignore_errors=True)
            elif draft.exists():
                draft.unlink()
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None


def write_bytes(path: PathLike, data: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(data)


def write_text(path: PathLike, text: str) -> None:
    write_bytes(path, text.encode("utf-8", "surrogateescape"))
