"""Unpacking a model that comes as a tar or zip file."""

import lzma
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import IO

from tfbridge.errors import Error, Unsupported

MAX_MEMBERS = 100_000
MAX_EXPANSION = 200
"""Times the size of the archive. Weights hardly compress, and graphs by about twenty."""
ALWAYS_ALLOWED_BYTES = 1 << 28

_ZIP = b"PK\3\4"
_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ\0")
_CHUNK = 1 << 20
_DAMAGE = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    RuntimeError,  # An encrypted zip, or one with an unknown compression.
    ValueError,
)

_Member = tuple[str, int, IO[bytes] | None]
"""A name, a size, and the contents, which a folder does not have."""


def is_archive(head: bytes) -> bool:
    return head.startswith((_ZIP, *_COMPRESSED)) or head.startswith(b"ustar", 257)


def unpack(archive: Path, head: bytes, folder: Path) -> None:
    """Makes only plain files, all of them inside `folder`."""
    members = _zip_members(archive) if head.startswith(_ZIP) else _tar_members(archive)
    try:
        budget = max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * archive.stat().st_size)
        for number, (name, size, contents) in enumerate(members):
            budget -= max(size, 0)
            if budget < 0 or number >= MAX_MEMBERS:
                raise Unsupported(
                    f"{archive} expands over {MAX_EXPANSION} times or has over {MAX_MEMBERS} "
                    "files; if you trust it, unpack it yourself and give the folder"
                )
            path = PureWindowsPath(name)  # This takes both kinds of slash, and knows drives.
            if path.anchor or ".." in path.parts:
                raise Error(f"{archive} holds '{name}', which would land outside its folder")
            if contents is not None:
                _copy(contents, folder.joinpath(*path.parts))
    except _DAMAGE as error:
        raise Error(f"cannot unpack {archive}: {error}") from None


def _copy(contents: IO[bytes], target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with contents, target.open("wb") as file:
        shutil.copyfileobj(contents, file, _CHUNK)


def _zip_members(archive: Path) -> Iterator[_Member]:
    with zipfile.ZipFile(archive) as opened:
        for member in opened.infolist():
            contents = None if member.is_dir() else opened.open(member)
            yield member.filename, member.file_size, contents


def _tar_members(archive: Path) -> Iterator[_Member]:
    with tarfile.open(archive) as opened:
        for member in opened:
            if not member.isfile() and not member.isdir():
                raise Unsupported(
                    f"{archive} holds '{member.name}', a link or device; unpack it yourself"
                )
            yield member.name, member.size, opened.extractfile(member)
