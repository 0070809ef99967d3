"""The files that `--input` names: NumPy's, JSON, TFRecord, or any other for a string.

Their contents say which.
"""

import argparse
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tfbridge.cli.array_files import is_array_file, read_array
from tfbridge.cli.input_options import named_values
from tfbridge.cli.model_options import chosen_function
from tfbridge.cli.terminal import STANDARD_STREAM, read_input
from tfbridge.errors import InvalidInput
from tfbridge.formats.record_files import parse_records
from tfbridge.ir import TensorType
from tfbridge.model import Model, Signature
from tfbridge.serving.json_tensors import Request, parse_json

KINDS_OF_FILE = (
    "a .npy, .npz, JSON or TFRecord file, or for a string any file, such as a picture; "
    "or, with no name, a TensorFlow Serving request"
)

Read = Callable[[str], bytes]

# After any byte-order mark. The `json` module takes UTF-8, UTF-16 and UTF-32.
_BLANKS = rb"[\s\0\xbb\xbf\xef\xfe\xff]*"
_JSON_START = re.compile(_BLANKS + rb'[-\[{"\dtfnNI]')
_JSON_STRINGS_START = re.compile(_BLANKS + rb'[\[{"]')
_JSON_OBJECT_START = re.compile(_BLANKS + rb"\{")
_HEAD_BYTES = 256
_STRUCTURED_SUFFIXES = {".json", ".npy", ".npz", ".tfrecord", ".tfrecords"}


class GivenCall(NamedTuple):
    """The function that the options choose, and the values that `--input` has for it."""

    function: Signature
    values: dict[str, Any]
    is_by_row: bool = False


def only_file(options: argparse.Namespace) -> str | None:
    """That of a single `--input` with no name."""
    given: list[str] = options.input
    return given[0] if len(given) == 1 and "=" not in given[0] else None


def given_call(model: Model, options: argparse.Namespace) -> GivenCall:
    read = cache(read_input)  # A pipe gives its contents only once.
    only = only_file(options)
    if only is not None and (request := _read_request(only, read)):
        options.signature = options.signature or request.signature
        function = chosen_function(model, options)
        return GivenCall(function, request.values(list(function.inputs)), request.is_by_row)
    function = chosen_function(model, options)
    paths = named_values(options.input, list(function.inputs), "--input")
    values = {key: read_value(path, key, function.inputs[key], read) for key, path in paths.items()}
    return GivenCall(function, values)


def _read_request(path: str, read: Read) -> Request | None:
    """None unless the file holds a JSON object."""
    if is_array_file(path) or not _JSON_OBJECT_START.match((data := read(path))[:_HEAD_BYTES]):
        return None
    if parse_records(data, _shown(path)) is not None:  # The first has a length of 123.
        return None
    value = parse_json(data, _shown(path))
    return Request(_shown(path), value) if isinstance(value, dict) else None


def read_value(path: str, name: str, type: TensorType, read: Read) -> Any:
    """An array, a vector of records, what a JSON file holds, or the file as one string."""
    if is_array_file(path):
        return read_array(path, name)
    data, suffix = read(path), Path(path).suffix.lower()
    if (records := parse_records(data, _shown(path))) is not None:
        return np.array(records, object)
    if type.dtype.hasobject and suffix not in _STRUCTURED_SUFFIXES:
        try:
            if _JSON_STRINGS_START.match(data[:_HEAD_BYTES]):
                return parse_json(data, _shown(path))
        except InvalidInput:
            if not suffix:  # Nothing says that it is anything but faulty JSON.
                raise
        return np.array(data, object).reshape([1] * len(type.shape or ()))
    if suffix != ".json" and not _JSON_START.match(data[:_HEAD_BYTES]):
        raise InvalidInput(
            f"{_shown(path)} is not a .npy or .npz file, JSON or a TFRecord file; "
            "write one with numpy.save"
        )
    return parse_json(data, _shown(path))


def _shown(path: str) -> str:
    return "standard input" if path == STANDARD_STREAM else path
