"""Requests and responses in the JSON of TensorFlow Serving's predict API."""

import base64
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfbridge.errors import InvalidInput, Unsupported
from tfbridge.formats.sources import input_called
from tfbridge.ir import Array
from tfbridge.runtime.inputs import number_kind


def parse_json(data: bytes, name: str) -> Any:
    """`{"b64": "..."}` becomes bytes."""

    def binary(members: dict[str, Any]) -> Any:
        if members.keys() != {"b64"}:
            return members
        try:
            text = "".join(members["b64"].split()).replace("-", "+").replace("_", "/")
            return base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
        except (ValueError, AttributeError):
            raise InvalidInput(f'{name} has a "b64" that is not base64') from None

    try:
        return json.loads(data, object_hook=binary)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{name} is not valid JSON: {error}") from None


@dataclass
class Request:
    """The body of a predict request, in TensorFlow Serving's JSON."""

    name: str
    members: Mapping[str, Any]

    def __post_init__(self) -> None:
        if ("instances" in self.members) == ("inputs" in self.members):
            raise InvalidInput(f'{self.name} must have either "instances" or "inputs"')

    @property
    def signature(self) -> str | None:
        return str(self.members.get("signature_name") or "") or None

    @property
    def is_by_row(self) -> bool:
        return "instances" in self.members

    def values(self, names: Sequence[str]) -> dict[str, Any]:
        """By input. An only input needs no name."""
        given = self._columns() if self.is_by_row else self.members["inputs"]
        if isinstance(given, dict):
            return {input_called(key, names): value for key, value in given.items()}
        if len(names) != 1:
            raise InvalidInput(
                f"{self.name} must name its inputs, which are {', '.join(names) or 'none'}"
            )
        return {names[0]: given}

    def _columns(self) -> Any:
        rows = self.members["instances"]
        if not isinstance(rows, list):
            raise InvalidInput(f'"instances" in {self.name} must be a list')
        if not rows or not isinstance(rows[0], dict):
            return rows
        for number, row in enumerate(rows):
            if not isinstance(row, dict) or row.keys() != rows[0].keys():
                raise InvalidInput(
                    f"instance {number} in {self.name} has other inputs than the first"
                )
        return {key: [row[key] for row in rows] for key in rows[0]}


def shared_rows(arrays: Iterable[Array]) -> int | None:
    """Their first size; None unless they all have the same one."""
    leading = {array.shape[:1] for array in arrays}
    return leading.pop()[0] if len(leading) == 1 and leading != {()} else None


def response(outputs: Mapping[str, Array], by_row: bool) -> str:
    """`predictions` for a request by row, if every output has the same rows; else `outputs`."""
    if by_row and shared_rows(outputs.values()) is not None:
        return json_text({"predictions": instances(outputs)}) + "\n"
    columns = {name: _plain(array, name.endswith("_bytes")) for name, array in outputs.items()}
    body = next(iter(columns.values())) if len(columns) == 1 else columns
    return json_text({"outputs": body}) + "\n"


def instances(outputs: Mapping[str, Array]) -> list[Any]:
    """The items of `predictions`, for outputs that all have the same rows."""
    columns = [_plain(array, name.endswith("_bytes")) for name, array in outputs.items()]
    if len(columns) == 1:
        return list(columns[0])
    return [dict(zip(outputs, row, strict=True)) for row in zip(*columns, strict=True)]


def json_text(value: Any) -> str:
    """Printable ASCII."""
    return json.dumps(value).replace("\x7f", "\\u007f")


def _plain(array: Array, is_binary: bool) -> Any:
    if array.dtype == object:
        texts = [_text(item, is_binary) for item in array.flat]
        return np.fromiter(texts, object, array.size).reshape(array.shape).tolist()
    if array.dtype.kind == "c":
        return _plain(np.stack([array.real, array.imag], axis=-1), is_binary)
    if number_kind(array.dtype) == "float" and array.dtype != np.float64:
        # The shortest digits that give the same float32: 0.1, and not 0.10000000149011612.
        return array.astype(np.float32).astype(str).astype(np.float64).tolist()
    return array.tolist()


def _text(item: object, is_binary: bool) -> object:
    if not isinstance(item, bytes):
        raise Unsupported("an output is a handle or a variant, which JSON cannot hold")
    text = item.decode("utf-8", "replace")
    is_text = not is_binary and text.encode() == item
    return text if is_text else {"b64": base64.b64encode(item).decode()}
