"""Arrays in NumPy's files. Nothing is ever unpickled."""

import contextlib
import math
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from tfbridge import files
from tfbridge.errors import InvalidInput, Unsupported
from tfbridge.ir import Array

_PIECE_BYTES = 1 << 18
_MAGIC = (b"\x93NUMPY", b"PK")
# NumPy lets through the errors of Python's parser, which reads its headers, and those of the zip.
_DAMAGE = (
    *(ValueError, TypeError, EOFError, MemoryError, OverflowError),
    *(SyntaxError, tokenize.TokenError),
    *(RuntimeError, zipfile.BadZipFile, zlib.error),
)


def starts_as(test: Callable[[IO[bytes]], bool], path: str) -> bool:
    """Whether it is a file that passes the test. A pipe is not one, and is left unread."""
    with contextlib.suppress(OSError):
        if Path(path).is_file():
            with Path(path).open("rb") as file:
                return test(file)
    return False


is_array_file = partial(starts_as, lambda file: file.read(6).startswith(_MAGIC))


class StoredArray(NamedTuple):
    """An array as a header, and its rows in order a few at a time."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    pieces: Callable[[], Iterable[Array]]

    @classmethod
    def of(cls, array: Array) -> "StoredArray":
        return cls(array.shape, array.dtype, lambda: [array])


def read_array(path: str, name: str) -> Array:
    """A `.npy` file; or from a `.npz` file the array called `name`, or its only one."""
    with _opened(path, name) as file:
        if _header(file)[2].hasobject:
            raise InvalidInput(f"{path} holds Python objects; save it as numbers or strings")
        file.seek(0)
        return np.asarray(np.lib.format.read_array(file, allow_pickle=False))


def open_array(path: str, name: str) -> StoredArray:
    """As `read_array`, but it reads only the header for now."""
    with _opened(path, name) as file:
        shape, is_by_column, dtype = _header(file)

    def pieces() -> Iterator[Array]:
        if dtype.hasobject or not shape or not math.prod(shape) * dtype.itemsize:
            yield read_array(path, name)
            return
        step = max(_PIECE_BYTES // (math.prod(shape[1:]) * dtype.itemsize), 1)
        if is_by_column and len(shape) > 1:
            yield from _transposed_pieces(path, name, shape[0], step)
            return
        with _opened(path, name) as file:
            _header(file)
            for start in range(0, shape[0], step):
                sizes = min(step, shape[0] - start), *shape[1:]
                data = file.read(wanted := math.prod(sizes) * dtype.itemsize)
                if len(data) < wanted:
                    row = start + len(data) * sizes[0] // wanted + 1
                    raise EOFError(f"it ends in row {row} of {shape[0]}")
                yield np.frombuffer(data, dtype).reshape(sizes)

    return StoredArray(shape, dtype, pieces)


def _transposed_pieces(path: str, name: str, rows: int, step: int) -> Iterator[Array]:
    """Pandas gives arrays in Fortran's order. Each piece is mapped anew, to free its pages."""
    with _opened(path, name) as file:
        whole = read_array(path, name) if isinstance(file, zipfile.ZipExtFile) else None
        for start in range(0, rows, step):
            array = np.load(path, mmap_mode="r") if whole is None else whole
            yield np.array(array[start : start + step], order="C")


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


@contextlib.contextmanager
def _opened(path: str, name: str) -> Iterator[IO[bytes]]:
    """The `.npy` file, or the member of the `.npz` file. Faults in the block blame the file."""
    try:
        with Path(path).open("rb") as file:
            if not (magic := file.read(6)).startswith(_MAGIC):
                raise InvalidInput(f"{path} is not a .npy or .npz file; write one with numpy.save")
            file.seek(0)
            if not magic.startswith(b"PK"):
                yield file
                return
            with zipfile.ZipFile(file) as archive:
                members = {each.removesuffix(".npy"): each for each in archive.namelist()}
                key = next(iter(members)) if len(members) == 1 else name
                if key not in members:
                    raise InvalidInput(f"{path} has no array '{name}', only {', '.join(members)}")
                with archive.open(members[key]) as member:
                    yield member
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror or error}") from None
    except _DAMAGE as error:
        raise InvalidInput(f"{path} is damaged or cut short: {error}") from None


def write_arrays(path: Path, arrays: Mapping[str, StoredArray], is_archive: bool) -> None:
    """As `numpy.savez` does, but under any names; or else as `numpy.save`, for an only array."""
    with files.replacing(path) as draft, draft.open("wb") as file:
        if not is_archive:
            _write(file, *arrays.values())
            return
        with zipfile.ZipFile(file, "w") as archive:
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    _write(member, array)


def _write(file: IO[bytes], array: StoredArray) -> None:
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
    np.lib.format.write_array_header_1_0(file, header)
    for piece in array.pieces():
        file.write(np.ascontiguousarray(piece, array.dtype).reshape(-1).view(np.uint8).data)


def storable(name: str, array: Array) -> Array:
    """Strings and narrow floats become NumPy's own."""
    if array.dtype == object:
        if not all(isinstance(item, bytes) for item in array.flat):
            raise Unsupported(f"the output '{name}' is a handle or a variant, which no file holds")
        if any(item.endswith(b"\0") for item in array.flat):
            raise Unsupported(
                f"the output '{name}' has a string that ends in a zero byte, which NumPy's files "
                "drop; write a .json file"
            )
        return array.astype(bytes)
    if array.dtype.isbuiltin == 2:  # One of ml_dtypes', which the format has no name for.
        return array.astype(np.int8 if "int" in array.dtype.name else np.float32)
    return array
