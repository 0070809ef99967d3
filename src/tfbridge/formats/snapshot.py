"""A model's own copy of its files, which nothing that is later done to its folder can change.

A mapped file shows what is written to it afterwards, and kills the process if it is cut short. So
large files are copied into temporary files that have no name, and those are mapped: weights still
page in on demand, and take no memory of the process's own. File systems that share blocks between
files, such as XFS and Btrfs, copy nothing.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any

from tfbridge.errors import Error
from tfbridge.files import Confinement, Contents, PathLike, map_file

if sys.platform == "linux":
    import fcntl

_LARGEST_IN_MEMORY = 1 << 20
_CHUNK = 1 << 26
_LARGE_TEMPORARY_FILES = "/var/tmp"

Stamp = tuple[int, ...] | None


class Snapshot(Confinement):
    """A copy of a model's files. Until `take`, and for files left out, it reads the folder."""

    def __init__(self, graph_file: Path, allowed: Iterable[PathLike] = ()) -> None:
        """Make it before the graph file is read."""
        self.graph_file = graph_file
        self._stamps = {graph_file: stamp_of(graph_file)}
        self._base = graph_file.absolute().parent
        super().__init__(self._base, allowed)
        self._stems: tuple[str, ...] = ()
        self._taken: dict[str, Contents | Error | Future[Contents | Error]] = {}

    def watch(self, path: Path, stamp: Stamp) -> None:
        """For another file that the model came from, as `stamp_of` found it before it was read."""
        self._stamps[path] = stamp

    def take(self, stems: Sequence[Path], named: Iterable[str], *, is_private: bool) -> None:
        """Starts to copy the files whose paths start with a stem, and those `named` in the folder.

        The files of a private folder, which nobody will write to, are only mapped.
        """
        paths = [path for stem in stems for path in _starting_with(stem)]
        paths += filter(self._is_own_file, map(self._key, named))
        copier = ThreadPoolExecutor(1)
        for path in dict.fromkeys(map(self._key, paths)):
            stamp = self._stamps[Path(path)] = stamp_of(path)
            if is_private or stamp is None or stamp[0] <= _LARGEST_IN_MEMORY:
                self._taken[path] = self._copy(path, is_private)
            else:
                self._taken[path] = copier.submit(self._copy, path, is_private)
        copier.shutdown(wait=False)
        self._stems = tuple(map(self._key, stems))

    def finish(self) -> bool:
        """Waits for the copies. False if a file has changed, so that they may be of two ages."""
        for path, taken in self._taken.items():
            self._taken[path] = taken.result() if isinstance(taken, Future) else taken
        return all(stamp_of(path) == stamp for path, stamp in self._stamps.items())

    def taken(self) -> list[Path]:
        """The files that it holds, as paths within the folder."""
        base = Path(self._key(""))
        return [
            Path(key).relative_to(base) for key in self._taken if Path(key).is_relative_to(base)
        ]

    def is_file(self, path: PathLike) -> bool:
        key = self._key(path)
        return key in self._taken or (not self._is_covered(key) and _is_regular(key))

    def read(self, path: PathLike) -> Contents:
        return super().read(path) if (taken := self._held(path)) is None else taken

    def map(self, path: PathLike) -> Contents:
        return super().map(path) if (taken := self._held(path)) is None else taken

    def _held(self, path: PathLike) -> Contents | None:
        if (key := self._key(path)) not in self._taken and self._is_covered(key):
            raise Error(f"cannot read {key}: No such file when the model was loaded")
        taken = self._taken.get(key)
        taken = taken.result() if isinstance(taken, Future) else taken
        if isinstance(taken, Error):
            raise type(taken)(str(taken))
        return taken

    def __getstate__(self) -> dict[str, Any]:
        taken = {k: v[:] if isinstance(v, mmap.mmap) else v for k, v in self._taken.items()}
        return vars(self) | {"_taken": taken}

    def _key(self, path: PathLike) -> str:
        """Links are not followed, as they may lead elsewhere by now."""
        return os.path.normpath(self._base / path)

    def _is_covered(self, key: str) -> bool:
        return key.startswith(self._stems)

    def _is_own_file(self, key: str) -> bool:
        return _is_regular(key) and Path(os.path.realpath(key)).is_relative_to(self._folder)

    def _copy(self, path: str, is_private: bool) -> Contents | Error:
        """A file that cannot be read is a fault only for what needs it."""
        try:
            with self.admit(path).open("rb", buffering=0) as file:
                if (size := os.fstat(file.fileno()).st_size) <= _LARGEST_IN_MEMORY:
                    return file.readall()
                return map_file(path) if is_private else _private_copy(file, size)
        except OSError as error:
            return Error(f"cannot read {path}: {error.strerror}")
        except Error as error:
            return error.with_traceback(None)


def stamp_of(path: PathLike) -> Stamp:
    """The size first. It differs once the file is written to, or another takes its name."""
    try:
        found = Path(path).stat()
    except OSError:
        return None
    return found.st_size, found.st_dev, found.st_ino, found.st_mtime_ns, found.st_ctime_ns


def _is_regular(path: str) -> bool:
    """Unlike `Path.is_file`, it takes a name that is too long."""
    return os.path.isfile(path)  # noqa: PTH113


def _starting_with(stem: Path) -> Iterator[str]:
    with contextlib.suppress(OSError), os.scandir(stem.parent) as entries:
        for entry in entries:
            if not entry.name.startswith(stem.name):
                continue
            if not entry.is_dir():
                yield entry.path
            for folder, _, names in os.walk(entry.path):
                yield from (str(Path(folder, name)) for name in names)


def _private_copy(file: IO[bytes], size: int) -> Contents:
    """On the first disk that has room to spare, and else in memory."""
    for folder in (None, _LARGE_TEMPORARY_FILES):
        with contextlib.suppress(OSError), tempfile.TemporaryFile(dir=folder, buffering=0) as copy:
            room = shutil.disk_usage(folder or tempfile.gettempdir()).free
            if not _is_in_memory(copy) and room > 2 * size:
                file.seek(0)
                _copy_contents(file, copy)
                return mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ) if copy.tell() else b""
    memory = mmap.mmap(-1, size)
    file.seek(0)
    shutil.copyfileobj(file, memory)
    return memory


def _is_in_memory(file: IO[bytes]) -> bool:
    """Only files of tmpfs have seals."""
    if sys.platform != "linux":
        return False
    try:
        fcntl.fcntl(file, fcntl.F_GET_SEALS)
    except OSError:
        return False
    return True


def _copy_contents(source: IO[bytes], target: IO[bytes]) -> None:
    # The kernel declines between two file systems, and other systems lack the call.
    with contextlib.suppress(OSError, AttributeError):
        while os.copy_file_range(source.fileno(), target.fileno(), _CHUNK):
            pass
    shutil.copyfileobj(source, target, _LARGEST_IN_MEMORY)
