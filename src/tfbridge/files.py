"""Reading and writing users' files: clear errors, and never half an output."""

import contextlib
import errno
import io
import mmap
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from tfbridge.errors import Error

PathLike = str | os.PathLike[str]
Contents = bytes | mmap.mmap

_unfinished: set[Path] = set()
os.register_at_fork(after_in_child=_unfinished.clear)  # They are the parent's to remove.


class Confinement:
    """The files that a model may read: those in its folder, and those that the user allows."""

    def __init__(self, folder: PathLike, allowed: Iterable[PathLike] = ()) -> None:
        self._folder = Path(os.path.realpath(folder))
        self._roots = [self._folder, *(Path(os.path.realpath(each)) for each in allowed)]

    def admit(self, path: PathLike) -> Path:
        """The real path, with all links followed. A relative one starts at the model's folder."""
        if "\0" in os.fspath(path):
            raise Error(f"cannot read {os.fspath(path)!r}: the name holds a zero byte")
        real = Path(os.path.realpath(self._folder / path))
        if not any(real.is_relative_to(root) for root in self._roots):
            raise Error(
                f"may not read {str(real)!r}, which is outside the model's folder; "
                "if you trust it, name it in allow_paths (--allow-path)"
            )
        if real.exists() and not real.is_file():
            raise Error(f"cannot read {str(real)!r}: it is not a regular file")
        return real

    def read(self, path: PathLike) -> Contents:
        return read_bytes(self.admit(path))

    def map(self, path: PathLike) -> Contents:
        """As `read`, for a file of which only a part may be needed."""
        return map_file(self.admit(path))


def read_bytes(path: PathLike) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None


def map_file(path: PathLike) -> Contents:
    try:
        with Path(path).open("rb") as file:
            is_empty = not file.read(1)  # An empty file cannot be mapped.
            return b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None


def decode_text(data: bytes, name: PathLike) -> str:
    """UTF-8, with or without a byte-order mark, and with any line ends."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Error(
            f"{name} is not UTF-8 text: line {line} has the byte {error.object[error.start]:#x}; "
            "if its encoding is another, such as UTF-16 or Latin-1, save it as UTF-8"
        ) from None


@contextlib.contextmanager
def replacing(path: PathLike, *, durable: bool = True) -> Iterator[Path]:
    """Yields a draft path beside `path`, which takes its place only if the block succeeds.

    A `durable` one reaches the disk first, so that a power cut leaves the old or the new.
    """
    with _replacing_all([Path(path)], durable) as (draft,):
        yield draft


@contextlib.contextmanager
def _replacing_all(paths: Sequence[Path], durable: bool) -> Iterator[list[Path]]:
    drafts: dict[Path, Path] = {}

    def draft_for(path: Path) -> Path:
        if path.exists() and not path.is_file() and not path.is_dir():
            return path  # A device or pipe, such as /dev/stdout, cannot be replaced.
        target = path.resolve()
        drafts[target] = target.parent / f".{target.name[:100]}.{os.urandom(4).hex()}.partial"
        _unfinished.add(drafts[target])
        return drafts[target]

    try:
        yield list(map(draft_for, paths))
        for draft in drafts.values() if durable else ():
            for each in (*draft.rglob("*"), draft):
                _sync(each)
        _install(drafts, durable)
    except OSError as error:
        raise Error(f"cannot write {' and '.join(map(str, paths))}: {error.strerror}") from None
    finally:
        for draft in drafts.values():
            discard(draft)


@contextlib.contextmanager
def replacing_folder(path: PathLike, marks: Iterable[str]) -> Iterator[Path]:
    """As `replacing`. A folder that is there must be empty, or hold one of the files `marks`."""
    target = Path(os.path.realpath(path))
    with replacing(target) as draft:
        if target.exists() and not target.is_dir():
            raise Error(f"cannot write the folder {path}: a file has that name")
        held = {each.name for each in target.iterdir()} if target.exists() else set()
        if held and held.isdisjoint(marks):
            raise Error(f"will not replace {path}, which holds other files; name a new folder")
        draft.mkdir()
        yield draft


def _install(drafts: Mapping[Path, Path], durable: bool) -> None:
    """Renames each draft to its target, or none. The first target goes first and comes last.

    One rename replaces one file. A folder, or several files, must step aside beforehand.
    """
    needs_room = len(drafts) > 1 or any(draft.is_dir() for draft in drafts.values())
    earlier = {t: d.with_suffix(".earlier") for t, d in drafts.items() if needs_room and t.exists()}
    renames = [*earlier.items(), *((drafts[target], target) for target in reversed(list(drafts)))]
    try:
        for source, destination in renames:
            source.replace(destination)
            if durable:
                _sync(destination.parent)
    except BaseException:
        for source, destination in reversed(renames) if needs_room else ():
            if destination.exists() and not source.exists():
                destination.replace(source)
        raise
    for each in earlier.values():
        discard(each)


def _sync(path: Path) -> None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:  # Not every system can, least of all for a folder.
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO):
            raise


def scratch_folder() -> Path:
    """A new private folder, for the caller to `discard_scratch`."""
    folder = Path(tempfile.mkdtemp(prefix="tfbridge-"))
    _unfinished.add(folder)
    return folder


def discard_scratch(folder: Path) -> None:
    """In a forked child it does nothing."""
    if folder in _unfinished:
        discard(folder)


def discard(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    elif path.exists():
        path.unlink(missing_ok=True)
    _unfinished.discard(path)


def discard_unfinished() -> None:
    """Removes drafts and scratch folders, for a process that must end without unwinding."""
    for path in _unfinished.copy():
        with contextlib.suppress(OSError):
            discard(path)


def link_or_copy(source: Path, path: PathLike) -> None:
    with replacing(path) as draft:
        try:
            draft.hardlink_to(source)
        except OSError:
            shutil.copyfile(source, draft)


def write_bytes(path: PathLike, data: bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(data)


def write_text(path: PathLike, text: str) -> None:
    write_bytes(path, text.encode("utf-8", "surrogateescape"))


def write_together(contents: Mapping[Path, bytes]) -> None:
    """Writes several files, so that the first is never seen beside others of another age."""
    for path in filter(Path.is_dir, contents):
        raise Error(f"cannot write {path}: a folder has that name")
    with _replacing_all(list(contents), durable=True) as drafts:
        for draft, data in zip(drafts, contents.values(), strict=True):
            draft.write_bytes(data)
