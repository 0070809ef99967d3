"""The compilation cache on disk: bounded, written atomically, trusted if ours or root's.

It is only ever an aid. An entry that is damaged counts as missing, and a folder that cannot be
written to leaves things slower but correct.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import logging
import os
import platform
import stat
import struct
import time
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import google_crc32c

from tfbridge import files
from tfbridge.compiler.dumps import dump_folder
from tfbridge.errors import Error, printable
from tfbridge.ir.loading import read_source

DEFAULT_LIMIT_MB = 2048

_SUFFIX = ".entry"
_PREAMBLE = struct.Struct("<8sIQ")  # Magic, CRC32C of the rest, length of the JSON header.
_MAGIC = b"tfbridge"
_ROOT = 0
_ABANDONED_AFTER_S = 3600

_log = logging.getLogger("tfbridge")


class Entry(NamedTuple):
    """What the cache holds under one key."""

    manifest: Any
    blobs: Sequence[bytes]


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


@cache
def source_digest() -> str:
    """Of our own code, so that no entry outlives the compiler that made it."""
    state = hashlib.sha256()
    for folder, inner, names in os.walk(Path(__file__).parent.parent):
        inner[:] = sorted(set(inner) - {"__pycache__"})
        for name in sorted(names):
            if name.endswith((".py", ".tsv", ".txt")):
                state.update(read_source(f"{folder}/{name}"))
    return state.hexdigest()


@cache
def processor_features() -> str:
    with contextlib.suppress(OSError), Path("/proc/cpuinfo").open() as lines:
        for line in lines:
            if line.startswith(("flags", "Features")):
                return line
    # Where they cannot be read, entries are not shared with another machine.
    return f"{platform.machine()} {platform.processor()} {platform.node()}"


class DiskCache:
    """Compiled programs on disk, by key."""

    def __init__(self) -> None:
        folder = os.environ.get("TFBRIDGE_CACHE_DIR")
        self.folder = Path(folder) if folder else _default_folder()
        # What root builds in a folder that it names, as in an image, is for others to use.
        self._is_shared = bool(folder) and hasattr(os, "getuid") and os.getuid() == _ROOT
        limit = os.environ.get("TFBRIDGE_CACHE_MB", str(DEFAULT_LIMIT_MB))
        if not limit.isdecimal():
            raise Error(f"TFBRIDGE_CACHE_MB must be a whole number of megabytes, not '{limit}'")
        self._limit = 0 if dump_folder() else int(limit) << 20  # A hit would run no pass to dump.

    def get(self, key: str) -> Entry | None:
        if not self._limit:
            return None
        path = self.folder / (key + _SUFFIX)
        try:
            with path.open("rb") as file:
                if not _is_trusted(os.fstat(file.fileno())):
                    _pass_over(self.folder, "another user owns its entries, or may write to them")
                    return None
                magic, checksum, length = _PREAMBLE.unpack(file.read(_PREAMBLE.size))
                body = file.read()
        except PermissionError:
            _pass_over(self.folder, "this user may not read it")
            return None
        except (OSError, struct.error):
            return None
        if magic != _MAGIC or checksum != google_crc32c.extend(_seed(key, length), body):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)  # The least recently used go first.
        manifest, sizes = json.loads(body[:length])
        blobs = []
        for size in sizes:
            blobs.append(body[length : length + size])
            length += size
        return Entry(manifest, blobs)

    def put(self, key: str, entry: Entry) -> None:
        header = json.dumps([entry.manifest, [len(blob) for blob in entry.blobs]]).encode()
        parts = [header, *entry.blobs]
        if sum(map(len, parts)) > self._limit:
            return
        checksum = _seed(key, len(header))
        for part in parts:
            checksum = google_crc32c.extend(checksum, part)
        try:
            self.folder.mkdir(mode=0o755 if self._is_shared else 0o700, parents=True, exist_ok=True)
            with files.replacing(self.folder / (key + _SUFFIX), durable=False) as draft:
                draft.touch(mode=0o644 if self._is_shared else 0o600, exist_ok=False)
                with draft.open("wb") as file:
                    file.writelines([_PREAMBLE.pack(_MAGIC, checksum, len(header)), *parts])
            self._trim()
        except (OSError, Error) as error:
            _log.info("the compilation cache was not written: %s", error)

    def _trim(self) -> None:
        entries = []
        with os.scandir(self.folder) as listing:
            for each in listing:
                with contextlib.suppress(FileNotFoundError):  # Another process trims too.
                    facts = each.stat()
                    if each.name.endswith(_SUFFIX):
                        entries.append((facts.st_mtime, facts.st_size, each.path))
                    elif _SUFFIX in each.name and facts.st_mtime < time.time() - _ABANDONED_AFTER_S:
                        Path(each.path).unlink()
        excess = sum(size for _, size, _ in entries) - self._limit
        for _, size, path in sorted(entries) if excess > 0 else ():
            if excess > 0:
                Path(path).unlink(missing_ok=True)
                excess -= size


def _default_folder() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("tfbridge")


def _seed(key: str, header_length: int) -> int:
    """Starts the checksum, so that an entry is good under its own name only."""
    return int(google_crc32c.value(f"{key} {header_length}".encode()))


@cache
def _pass_over(folder: Path, reason: str) -> None:
    """Says so once."""
    _log.warning(
        "the compilation cache in %s is passed over, as %s; "
        "build it as root or as this user, or set TFBRIDGE_CACHE_DIR",
        printable(str(folder)),
        reason,
    )


def _is_trusted(facts: os.stat_result) -> bool:
    """An entry holds machine code, so one that somebody else could have written is never run."""
    if not hasattr(os, "getuid"):
        return True
    return facts.st_uid in (os.getuid(), _ROOT) and not facts.st_mode & (
        stat.S_IWGRP | stat.S_IWOTH
    )
