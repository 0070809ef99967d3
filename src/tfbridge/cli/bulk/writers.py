"""Writing the outputs of batches as one call's would be, with one batch in memory at a time."""

import contextlib
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from tfbridge import files
from tfbridge.cli.array_files import storable, write_arrays
from tfbridge.cli.bulk.spool import Batches, spooled
from tfbridge.errors import Error, InvalidInput
from tfbridge.ir import Array
from tfbridge.serving.json_tensors import instances, json_text, shared_rows


def write_numpy(path: Path, batches: Batches, is_archive: bool) -> None:
    stored = ((rows, {k: storable(k, a) for k, a in each.items()}) for rows, each in batches)
    # Beside the output, since the folder for temporary files may be memory.
    with spooled(stored, path.resolve().parent) as arrays:
        write_arrays(path, arrays, is_archive)


def write_lines(path: Path, batches: Iterable[Mapping[str, Array]]) -> None:
    """A line for each row: an item of a response's `predictions`."""
    with _text_output(path) as file:
        for outputs in batches:
            if shared_rows(outputs.values()) is None:
                raise InvalidInput("the outputs do not all have the same rows; write a .json file")
            file.writelines(f"{json_text(each)}\n" for each in instances(outputs))


def write_json(path: Path | None, batches: Batches, names: Sequence[str], by_row: bool) -> None:
    """A response, to standard output if there is no path."""
    groups = [names] if by_row else [[name] for name in names]
    folder = path and path.resolve().parent
    with contextlib.ExitStack() as stack:
        out = stack.enter_context(_text_output(path))
        lists = [stack.enter_context(_scratch(folder)) for _ in groups]
        for number, (_, outputs) in enumerate(batches):
            for group, file in zip(groups, lists, strict=True):
                items = json_text(instances({name: outputs[name] for name in group}))[1:-1]
                file.write(f", {items}" if number else items)
        is_named = len(groups) > 1
        out.write(f'{{"{"predictions" if by_row else "outputs"}": {"{" * is_named}')
        for number, (group, file) in enumerate(zip(groups, lists, strict=True)):
            out.write(f"{', ' * bool(number)}{f'{json_text(group[0])}: ' * is_named}[")
            file.seek(0)
            shutil.copyfileobj(file, out)
            out.write("]")
        out.write("}" * is_named + "}\n")


def _scratch(folder: Path | None) -> IO[str]:
    try:
        return tempfile.TemporaryFile("w+", encoding="ascii", dir=folder)
    except OSError as error:
        raise Error(
            f"cannot write in {folder or tempfile.gettempdir()}: {error.strerror}"
        ) from None


@contextlib.contextmanager
def _text_output(path: Path | None) -> Iterator[IO[str]]:
    if path is None:
        yield sys.stdout
        return
    with files.replacing(path) as draft, draft.open("w", encoding="ascii") as file:
        yield file
