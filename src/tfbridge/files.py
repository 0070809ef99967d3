"""Reading and writing users' files: clear errors, and never half an output."""

import codecs
import contextlib
import errno
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from tfbridge.errors import Error

PathLike = str | os.PathLike[str]

_AT_CWD, _EXCHANGE = -100, 2  # Linux's AT_FDCWD and RENAME_EXCHANGE.

_unfinished: set[Path] = set()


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
def replacing(path: PathLike, *, durable: bool = True) -> Iterator[Path]:
    """Yields a draft path beside `path`, which takes its place only if the block succeeds.

    A `durable` one reaches the disk first, so that a power cut leaves the old or the new.
    """
    target = Path(path)
    with _writing(path):
        if target.exists() and not target.is_file() and not target.is_dir():
            yield target  # A device or pipe, such as /dev/stdout, cannot be replaced.
            return
        target = target.resolve()
        draft = _new_draft(target, "partial")
        try:
            yield draft
            if durable:
                _sync_all(draft)
            _install(draft, target)
            if durable:
                _sync(target.parent)
        finally:
            discard(draft)


@contextlib.contextmanager
def _writing(path: PathLike) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None


def _new_draft(target: Path, suffix: str) -> Path:
    draft = target.parent / f".{target.name[:100]}.{secrets.token_hex(4)}.{suffix}"
    _unfinished.add(draft)
    return draft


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


def _install(draft: Path, target: Path) -> None:
    """An earlier folder ends up under the draft's name, as a rename cannot replace one."""
    if not (draft.is_dir() and target.is_dir()):
        draft.replace(target)
    elif not _exchange(draft, target):
        earlier = draft.with_suffix(".earlier")
        try:
            target.rename(earlier)
            draft.rename(target)
        finally:
            if earlier.exists():
                earlier.rename(draft if target.exists() else target)


def _exchange(first: Path, second: Path) -> bool:
    """Swaps two names in one step, where the system can."""
    import ctypes

    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return bool(rename and not rename(_AT_CWD, bytes(first), _AT_CWD, bytes(second), _EXCHANGE))


def _sync_all(root: Path) -> None:
    for each in (*root.rglob("*"), root):
        _sync(each)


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
    """A new private folder, for the caller to `discard`."""
    folder = Path(tempfile.mkdtemp(prefix="tfbridge-"))
    _unfinished.add(folder)
    return folder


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
    """Writes files of one folder, so that the first is never seen beside others of another age."""
    for path in contents:
        with _writing(path):
            _settle(path)
            if path.is_dir():
                raise Error(f"cannot write {path}: a folder has that name")
    with _writing(" and ".join(map(str, contents))):
        if len(contents) == 1 or not _switch(contents):
            _write_in_turn(contents)


def _switch(contents: Mapping[Path, bytes]) -> bool:
    """Changes all files in one step. False, with nothing changed, where links cannot be used.

    For a moment each name is a link to `current/NAME` in a hidden folder. There `current` is a link
    too, which one rename turns from the folder of the old files to that of the new.
    """
    is_plain = all(not p.is_symlink() and (p.is_file() or not p.exists()) for p in contents)
    if os.name != "posix" or not is_plain:
        return False
    folder = _new_draft(next(iter(contents)), "switch")
    old, new, current, link = (folder / name for name in ("old", "new", "current", "link"))
    try:
        for each in (folder, old, new):
            each.mkdir()
        try:
            current.symlink_to(old.name)
            for path in filter(Path.exists, contents):
                (old / path.name).hardlink_to(path)
        except OSError:
            return False
        for path, data in contents.items():
            (new / path.name).write_bytes(data)
        _sync_all(folder)
        _unfinished.discard(folder)  # From here on, the outputs lead into it.
        steps = [(path, Path(folder.name, current.name, path.name)) for path in contents]
        for path, target in (*steps, (current, Path(new.name))):
            link.symlink_to(target)
            link.replace(path)
            _sync(path.parent)
    finally:
        for path in contents:
            _settle(path)
        _sync(folder.parent)
        discard(folder)
    return True


def _settle(path: Path) -> None:
    """If `path` is one of the links of a switch, the file that it leads to takes its place."""
    if path.is_symlink() and path.readlink().match(".*.switch/current/*"):
        if path.exists():
            path.resolve().replace(path)
        else:
            path.unlink()


def _write_in_turn(contents: Mapping[Path, bytes]) -> None:
    """Once all are on the disk, the earlier first file goes. The new one is the last to come."""
    first, *others = contents
    with contextlib.ExitStack() as stack:
        for path, data in contents.items():
            draft = stack.enter_context(replacing(path))
            draft.write_bytes(data)
            if others and draft.is_file():
                _sync(draft)
        if others and first.is_file():
            first.resolve().unlink()
