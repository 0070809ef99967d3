"""Choosing whether and how to batch the rows that `--input` names, and calling the model."""

import argparse
import contextlib
import sys
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tfbridge.cli.array_files import is_array_file, open_array
from tfbridge.cli.bulk import file_sets, readers
from tfbridge.cli.bulk.rows import Rows, Stream, Table
from tfbridge.cli.input_files import GivenCall, given_call, only_file, read_value
from tfbridge.cli.input_options import named_values
from tfbridge.cli.model_options import chosen_function
from tfbridge.cli.terminal import read_input
from tfbridge.dialects.tf.spelling import spell_shape
from tfbridge.errors import Error, InvalidInput, as_plain_error, plural
from tfbridge.ir import Array
from tfbridge.model import Model, Signature
from tfbridge.runtime.independence import Independence
from tfbridge.runtime.inputs import as_tensor, completed

# Files up to this size are one call, which spares them the proof.
_SMALL_BYTES = 1 << 16
# What the largest tensor of a batch may take.
_BATCH_BYTES = 1 << 23
_MOST_ROWS = 4096
_ALL = sys.maxsize


class Job:
    """A signature, the rows to give it, and the values that all its calls share."""

    def __init__(
        self, function: Signature, table: Table, shared: Mapping[str, Any], size: int | None
    ) -> None:
        self.function = function
        self.table = table
        self.is_by_row = False
        """Whether JSON is to answer with `predictions`."""
        self._shared = shared
        self._size = size
        self._proofs: dict[object, Independence] = {}

    def obstacle(self) -> str:
        """Why the rows must be one call; empty if they may be batched."""
        first = self.table.peek(1)
        return self._proof(first).obstacle if first and not self._size else ""

    def whole(self) -> dict[str, Array]:
        """The outputs of one call on all the rows."""
        rows = self.table.take(_ALL)
        assert rows is not None
        if rest := self.table.peek(1):
            raise InvalidInput(
                f"{rest.place()} has other inputs or shapes than the rows before it, so they "
                "cannot be one call; give --batch-size if the model treats each row alone"
            )
        return self._call(rows)

    def batches(self) -> Iterator[tuple[Rows, dict[str, Array]]]:
        """Each with its outputs, in order. A batch ends early where the rows change shape."""
        if self.table.peek(1) is None:
            raise InvalidInput("the input files hold no rows")
        while first := self.table.peek(1):
            rows = self.table.take(self._size or self._fitting_size(first))
            assert rows is not None
            outputs = self._call(rows)
            for name, array in outputs.items():
                if array.shape[:1] != (len(rows),):
                    raise InvalidInput(
                        f"{rows.span()}: the output '{name}' has the shape "
                        f"{spell_shape(array.shape)} for {plural(len(rows), 'row')}, so batches "
                        "of it cannot be joined; leave out --batch-size"
                    )
            yield rows, outputs

    def _fitting_size(self, first: Rows) -> int:
        if (proof := self._proof(first)).obstacle:
            raise InvalidInput(
                f"{first.place()}: rows of this shape are not batched, as {proof.obstacle}; "
                "give --batch-size if the model treats each row alone"
            )
        fitting = min(max(_BATCH_BYTES // max(proof.row_bytes, 1), 1), _MOST_ROWS)
        return 1 << fitting.bit_length() - 1

    def _proof(self, first: Rows) -> Independence:
        if (key := tuple(first.shapes.items())) not in self._proofs:
            function, given = self.function, {**self._shared, **first.columns}
            with _at(first.place()):
                values = completed(function.name, function.stored, (), given)
            shapes = [
                (None, *first.shapes[name])
                if name in first.columns
                else as_tensor(values[name], type, f"the input '{name}'").shape
                for name, type in function.inputs.items()
            ]
            self._proofs[key] = function.function.independence(shapes)
        return self._proofs[key]

    def _call(self, rows: Rows) -> dict[str, Array]:
        try:
            return self.function.flat(**self._shared, **rows.columns)
        except InvalidInput as error:
            rows, cause = self._narrowed(rows, error)
            raise InvalidInput(f"{rows.span()}: {cause}") from None

    def _narrowed(self, rows: Rows, error: Error) -> tuple[Rows, Error]:
        """Halves the rows while a half fails alone. The run is lost, and its state with it."""
        if any((self.function.inputs[name].shape or (None,))[0] for name in rows.columns):
            return rows, error  # The model takes no other number of rows.
        while (middle := len(rows) // 2) > 0:
            for half in (rows[:middle], rows[middle:]):
                try:
                    self.function.flat(**self._shared, **half.columns)
                except InvalidInput as fault:
                    rows, error = half, as_plain_error(fault)
                    break
            else:
                break
        return rows, error


@contextlib.contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{place}: {error}") from None


def plan(model: Model, options: argparse.Namespace) -> Job | GivenCall:
    """A job if the files are to be read as rows, and otherwise the one call that they make."""
    only = only_file(options)
    patterns = [only] if only else [each.partition("=")[2] or each for each in options.input]
    asks_for_rows = any(file_sets.is_pattern(p) or readers.is_json_lines(p) for p in patterns)
    if asks_for_rows or (options.batch_size and (not only or _is_streamed(only))):
        return _job_on_files(chosen_function(model, options), options)
    if options.batch_size:
        return _job_on_call(given_call(model, options), str(only), options.batch_size)
    if sum(map(_size, filter(_is_streamed, patterns))) > _SMALL_BYTES:
        function = chosen_function(model, options)
        if _are_rows(function, named_values(options.input, list(function.inputs), "--input")):
            return _job_on_files(function, options)
    return given_call(model, options)


def _is_streamed(path: str) -> bool:
    return is_array_file(path) or readers.is_record_file(path)


def _size(path: str) -> int:
    if is_array_file(path) and zipfile.is_zipfile(path):
        with contextlib.suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return sum(member.file_size for member in archive.infolist())
    return Path(path).stat().st_size


def _are_rows(function: Signature, paths: Mapping[str, str]) -> bool:
    """Whether the files, which could as well be one call, surely hold the same rows."""
    counts = set()
    for name, path in paths.items():
        if (shape := function.inputs[name].shape) == ():
            continue
        if (shape and shape[0] is not None) or not _is_streamed(path):
            return False
        counts.add(open_array(path, name).shape[:1] if is_array_file(path) else path)
    return len(counts) == 1 and counts.isdisjoint([(), (0,), (1,)])


def _job_on_files(function: Signature, options: argparse.Namespace) -> Job:
    types, streams, shared = function.inputs, list[Stream](), dict[str, Any]()
    unnamed = [each for each in options.input if "=" not in each and len(types) > 1][:1]
    rest = [each for each in options.input if each not in unnamed]
    named = named_values(rest, list(types), "--input")
    sets = [(pattern, {name: types[name]}) for name, pattern in named.items()]
    sets += [(each, {k: t for k, t in types.items() if k not in named}) for each in unnamed]
    is_by_row = False
    for pattern, given in sets:
        paths = file_sets.expand(pattern)
        if file_sets.is_pattern(pattern) and options.o and options.o.exists():
            for path in filter(options.o.samefile, filter(lambda p: Path(p).exists(), paths)):
                raise InvalidInput(f"{pattern} matches the output {path}; write that elsewhere")
        has_lines = any(map(readers.is_json_lines, paths))
        is_by_row |= has_lines
        if paths == [pattern] and not has_lines and [t.shape for t in given.values()] == [()]:
            shared |= {k: read_value(pattern, k, t, read_input) for k, t in given.items()}
        else:
            _expect_rows({k: t.shape for k, t in given.items()}, pattern)
            rowed = {name: type for name, type in given.items() if type.shape != ()}
            streams.append(readers.open_stream(pattern, paths, rowed))
    if not streams:
        raise InvalidInput("--batch-size needs an --input that has rows")
    job = Job(function, Table(streams), shared, options.batch_size)
    job.is_by_row = is_by_row
    return job


def _expect_rows(shapes: Mapping[str, object], pattern: str) -> None:
    if all(shape == () for shape in shapes.values()):
        raise InvalidInput(f"{pattern} gives rows, but no input that is left for it has any")


def _job_on_call(call: GivenCall, path: str, size: int) -> Job:
    """Of a request, or another file that has to be read whole."""
    types = call.function.inputs
    rowed = [name for name in call.values if name in types and types[name].shape != ()]
    pieces = [readers.rows_in_memory(call.values[name], name, types[name], path) for name in rowed]
    _expect_rows({name: types[name].shape for name in rowed}, path)
    streams = [Stream(f"'{n}'", [rows], len(rows)) for n, rows in zip(rowed, pieces, strict=True)]
    shared = {name: value for name, value in call.values.items() if name not in rowed}
    job = Job(call.function, Table(streams), shared, size)
    job.is_by_row = call.is_by_row
    return job
