"""Outputs that wait on disk until the last batch has given their shapes."""

import contextlib
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from tfbridge.cli.array_files import StoredArray
from tfbridge.cli.bulk.rows import Rows
from tfbridge.dialects.tf.spelling import spell_shape
from tfbridge.errors import Error, InvalidInput
from tfbridge.ir import Array

Batches = Iterable[tuple[Rows, Mapping[str, Array]]]


@contextlib.contextmanager
def spooled(batches: Batches, folder: Path | None) -> Iterator[dict[str, StoredArray]]:
    """Joins each output's batches, which hold no Python objects, in a file that has no name."""
    with contextlib.ExitStack() as stack:
        files, arrays = dict[str, IO[bytes]](), dict[str, StoredArray]()
        for rows, outputs in batches:
            for name, array in outputs.items():
                try:
                    if name not in files:
                        files[name] = stack.enter_context(tempfile.TemporaryFile(dir=folder))
                    np.save(files[name], array, allow_pickle=False)
                except OSError as error:
                    where = folder or tempfile.gettempdir()
                    raise Error(f"cannot write in {where}: {error.strerror or error}") from None
                empty = StoredArray((0, *array.shape[1:]), array.dtype, partial(_read, files[name]))
                (count, *shape), dtype, pieces = arrays.get(name, empty)
                if array.shape[1:] != tuple(shape):
                    raise InvalidInput(
                        f"{rows.place()}: the rows of the output '{name}' change in shape from "
                        f"{spell_shape(tuple(shape))} to {spell_shape(array.shape[1:])}, so they "
                        "make no one array; write a .jsonl file"
                    )
                widest = np.promote_types(dtype, array.dtype)
                arrays[name] = StoredArray((count + len(array), *shape), widest, pieces)
        yield arrays


def _read(file: IO[bytes]) -> Iterator[Array]:
    end = file.seek(0, 2)
    file.seek(0)
    while file.tell() < end:
        yield np.load(file, allow_pickle=False)
