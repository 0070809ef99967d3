"""The files that `--input` names: NumPy's, JSON and TFRecord. Their contents say which."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tfbridge.cli.array_files import is_array_file, read_array
from tfbridge.cli.serving_json import Request, parse_json
from tfbridge.cli.terminal import STANDARD_STREAM
from tfbridge.errors import InvalidInput
from tfbridge.formats.record_files import parse_records

Read = Callable[[str], bytes]

_JSON_START = re.compile(rb'[\s\0\xbb\xbf\xef\xfe\xff]*[-\[{"\dtfnNI]')
"""After any byte-order mark. The `json` module takes UTF-8, UTF-16 and UTF-32."""


def read_request(path: str, read: Read) -> Request | None:
    """None unless the file holds a JSON object."""
    value = None if is_array_file(path) else read_value(path, "", read)
    return Request(_shown(path), value) if isinstance(value, dict) else None


def read_value(path: str, name: str, read: Read) -> Any:
    """An array, a vector of records, or what a JSON file holds."""
    if is_array_file(path):
        return read_array(path, name)
    data = read(path)
    if (records := parse_records(data, _shown(path))) is not None:
        return np.array(records, object)
    if Path(path).suffix != ".json" and not _JSON_START.match(data[:256]):
        raise InvalidInput(
            f"{_shown(path)} is not a .npy or .npz file, JSON or a TFRecord file; "
            "write one with numpy.save"
        )
    return parse_json(data, _shown(path))


def _shown(path: str) -> str:
    return "standard input" if path == STANDARD_STREAM else path
