"""Arrays in NumPy's files. Nothing is ever unpickled."""

import tokenize
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tfbridge import files
from tfbridge.errors import InvalidInput, Unsupported
from tfbridge.ir import Array

_MAGIC = (b"\x93NUMPY", b"PK")
# NumPy lets through the errors of Python's parser, which reads its headers, and those of the zip.
_DAMAGE = (
    *(ValueError, TypeError, EOFError, MemoryError, OverflowError),
    *(SyntaxError, tokenize.TokenError),
    *(RuntimeError, zipfile.BadZipFile, zlib.error),
)


def is_array_file(path: str) -> bool:
    """A pipe is not one, and is left unread."""
    try:
        if not Path(path).is_file():
            return False
        with Path(path).open("rb") as file:
            return file.read(6).startswith(_MAGIC)
    except OSError:
        return False


def read_array(path: str, name: str) -> Array:
    """A `.npy` file; or from a `.npz` file the array called `name`, or its only one."""
    try:
        with Path(path).open("rb") as file:
            if not file.read(6).startswith(_MAGIC):
                raise InvalidInput(f"{path} is not a .npy or .npz file; write one with numpy.save")
            file.seek(0)
            loaded = np.load(file, allow_pickle=False)
            if isinstance(loaded, np.ndarray):
                return loaded
            key = loaded.files[0] if len(loaded.files) == 1 else name
            if key not in loaded.files:
                raise InvalidInput(f"{path} has no array '{name}', only {', '.join(loaded.files)}")
            return np.asarray(loaded[key])
    except OSError as error:
        raise InvalidInput(f"cannot read {path}: {error.strerror or error}") from None
    except _DAMAGE as error:
        if "pickle" in str(error):
            raise InvalidInput(
                f"{path} holds Python objects; save it as numbers or strings"
            ) from None
        raise InvalidInput(f"{path} is damaged or cut short: {error}") from None


def write_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    """As `numpy.savez` does, but under any names. Strings and narrow floats become NumPy's own."""
    with files.replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, _storable(name, array), allow_pickle=False)


def write_only_array(path: Path, arrays: Mapping[str, Array]) -> None:
    if len(arrays) != 1:
        raise InvalidInput(f"a .npy file holds one array, not {len(arrays)}; write a .npz file")
    ((name, array),) = arrays.items()
    with files.replacing(path) as draft, draft.open("wb") as file:
        np.save(file, _storable(name, array), allow_pickle=False)


def _storable(name: str, array: Array) -> Array:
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
