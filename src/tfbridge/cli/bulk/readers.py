"""Reading files as rows of a signature's inputs, a piece at a time."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from tfbridge.cli.array_files import is_array_file, open_array, starts_as
from tfbridge.cli.bulk.rows import Origin, Rows, Stream
from tfbridge.cli.input_files import read_value
from tfbridge.cli.terminal import read_input
from tfbridge.errors import InvalidInput
from tfbridge.formats.record_files import holds_records, read_records
from tfbridge.formats.sources import input_called
from tfbridge.ir import Array, TensorType
from tfbridge.runtime.inputs import as_tensor
from tfbridge.serving.json_tensors import parse_json

Types = Mapping[str, TensorType]

_PIECE_BYTES = 1 << 17
_PIECE_ROWS = 1024
_JSON_LINES = re.compile(r"\.(jsonl|ndjson|jsonlines)(-\d+-of-\d+)?(\.gz)?$", re.IGNORECASE)
_RECORDS_OR_SHARD = re.compile(r"\.tfrec|-\d+-of-\d+(\.gz)?$", re.IGNORECASE)


def is_json_lines(path: str) -> bool:
    """By name, since one line of them is also JSON, which would mean one axis fewer."""
    return bool(_JSON_LINES.search(path))


is_record_file = partial(starts_as, holds_records)


def open_stream(pattern: str, paths: Sequence[str], types: Types) -> Stream:
    """Only JSON Lines can give several inputs."""
    length = None
    if len(types) == 1 and all(map(is_array_file, paths)):
        length = sum(sum(open_array(path, *types).shape[:1]) for path in paths)
    return Stream(pattern, chain.from_iterable(_pieces(path, types) for path in paths), length)


def rows_in_memory(value: Any, name: str, type: TensorType, path: str) -> Rows:
    return _rows({name: type}, {name: value}, f"{path}, row", 1)


def _pieces(path: str, types: Types) -> Iterator[Rows]:
    try:
        if is_json_lines(path):
            yield from _json_lines(path, types)
            return
        if len(types) != 1:
            raise InvalidInput(f"write --input NAME={path}, with one of {', '.join(types)}")
        ((name, type),) = types.items()
        if is_array_file(path):
            yield from _numbered(open_array(path, name).pieces(), types, f"{path}, row")
        elif is_record_file(path) or (_RECORDS_OR_SHARD.search(path) and not _is_json(path)):
            with Path(path).open("rb") as file:
                groups = _grouped(enumerate(read_records(file, path)))
                arrays = (np.array(list(group.values()), object) for group in groups)
                yield from _numbered(arrays, types, f"{path}, record")
        else:
            yield rows_in_memory(read_value(path, name, type, read_input), name, type, path)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InvalidInput(f"cannot read {path}: {reason}") from None


def _is_json(path: str) -> bool:
    return ".json" in Path(path).name.lower()


def _numbered(arrays: Iterable[Array], types: Types, label: str) -> Iterator[Rows]:
    first = 1
    for array in arrays:
        yield (rows := _rows(types, dict.fromkeys(types, array), label, first))
        first += len(rows)


def _rows(types: Types, values: Mapping[str, Any], label: str, first: int) -> Rows:
    """Of one input, numbered from `first`."""
    ((name, value),) = values.items()
    is_sequence = isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim)
    if not is_sequence:
        raise InvalidInput(f"{label.rpartition(',')[0]} holds one value, and not rows")
    numbers = np.arange(first, first + len(value))
    try:
        return _converted(types, values, label, numbers)
    except InvalidInput:
        for row in range(len(value)):
            _converted(types, {name: value[row : row + 1]}, label, numbers[row : row + 1])
        raise


def _converted(
    types: Types, values: Mapping[str, Any], label: str, numbers: Sequence[int] | Array
) -> Rows:
    columns = {}
    for name, value in values.items():
        shape = types[name].shape
        any_rows = types[name].with_shape(shape and (None, *shape[1:]))
        what = f"{label} {numbers[0] if len(numbers) else 1}: the input '{name}'"
        columns[name] = as_tensor(value, any_rows, what)
    return Rows(columns, [Origin.of(label, numbers)])


def _grouped(numbered: Iterable[tuple[int, bytes]]) -> Iterator[dict[int, bytes]]:
    group, size = dict[int, bytes](), 0
    for number, data in numbered:
        group[number] = data
        size += len(data)
        if size >= _PIECE_BYTES or len(group) == _PIECE_ROWS:
            yield group
            group, size = {}, 0
    if group:
        yield group


def _json_lines(path: str, types: Types) -> Iterator[Rows]:
    opener = gzip.open if path.lower().endswith(".gz") else open
    label = f"{path}, line"
    # Latin-1 keeps the bytes, so that a line which is not UTF-8 is reported by its number.
    with opener(path, "rt", encoding="latin-1") as file:
        lines = enumerate((line.encode("latin-1") for line in file), 1)
        for group in _grouped(each for each in lines if each[1].strip(b"\xef\xbb\xbf \t\n")):
            instances = {n: _instance(line, types, f"{label} {n}") for n, line in group.items()}
            yield from _regular_runs(instances, types, label)


def _instance(line: bytes, types: Types, place: str) -> dict[str, Any]:
    """A line is an item of a request's `instances`."""
    if b"\0" in line:
        raise InvalidInput(f"{place} is not UTF-8 text; if it is UTF-16, save it as UTF-8")
    if not isinstance(value := parse_json(line.rstrip(), place), dict):
        if len(types) != 1:
            raise InvalidInput(f"{place} must name its inputs, which are {', '.join(types)}")
        return dict.fromkeys(types, value)
    names = list(types)
    members = {input_called(key, names): each for key, each in value.items()}
    if unknown := [key for key in members if key not in types]:
        raise InvalidInput(f"{place} has '{unknown[0]}', but should give only {', '.join(types)}")
    if not members:
        raise InvalidInput(f"{place} gives none of {', '.join(types)}")
    return members


def _regular_runs(
    instances: Mapping[int, Mapping[str, Any]], types: Types, label: str
) -> Iterator[Rows]:
    """All in one piece if they stack. If not, each alone, so that a fault has its line."""
    first = next(iter(instances.values()))
    if all(each.keys() == first.keys() for each in instances.values()):
        columns = {name: [each[name] for each in instances.values()] for name in first}
        try:
            return iter([_converted(types, columns, label, list(instances))])
        except InvalidInput:
            pass
    return (
        _converted(types, {name: [value] for name, value in members.items()}, label, [number])
        for number, members in instances.items()
    )
