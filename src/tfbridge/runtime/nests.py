"""Choosing the trace that a call's arguments fit, and nesting its results."""

from __future__ import annotations

import collections
import enum
import keyword
import re
import reprlib
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np

from tfbridge.dialects.tf.spelling import spell_dtype, spell_shape
from tfbridge.errors import InvalidInput, Unsupported
from tfbridge.formats.objects.structures import (
    Composite,
    Literal,
    Record,
    Structure,
    Tensor,
    spell_structure,
)
from tfbridge.formats.objects.traces import StoredTrace
from tfbridge.formats.signature_defs import RAGGED
from tfbridge.ir.types import shapes_compatible
from tfbridge.runtime.composites import Ragged, Sparse, from_components, ragged_components
from tfbridge.runtime.inputs import as_tensor, blank, number_kind


class _Latitude(enum.Enum):
    """How far a value may be from what was traced. TensorFlow tries the first two, in turn."""

    EXACT = enum.auto()
    """Only an array of the very dtype is a tensor."""
    PYTHON = enum.auto()
    """Python's numbers, strings and lists become tensors."""
    EVIDENT = enum.auto()
    """As for a signature's inputs; and a list serves for a tuple."""


def choose_trace(
    name: str,
    traces: Sequence[StoredTrace],
    positional: Sequence[Any],
    keywords: Mapping[str, Any],
    *,
    takes_shapes: bool = False,
) -> tuple[StoredTrace, list[Any]]:
    """The trace, and its tensors in order. With `takes_shapes`, a tuple stands for zeros."""
    if not traces:
        raise Unsupported(f"the function '{name}' was saved with no trace, as it was never called")
    fits, misfits = [], {}
    for latitude in _Latitude if len(traces) > 1 else (_Latitude.EVIDENT,):
        for trace in traces:
            try:
                values = _Match(latitude, takes_shapes).call(trace, positional, keywords)
            except (InvalidInput, Unsupported) as reason:
                misfits[trace] = reason
                continue
            if latitude is not _Latitude.EVIDENT or len(traces) == 1:
                return trace, values
            fits.append((trace, values))
    if fits:  # No precision is lost for want of the exact dtype.
        return max(fits, key=lambda fit: _width(fit[0]))
    if all(isinstance(each, Unsupported) for each in misfits.values()):
        raise Unsupported(f"cannot call '{name}': {misfits[traces[0]]}")
    lines = (
        f"\n  {name}{trace}" + (f"\n    but {why}" if isinstance(why, InvalidInput) else "")
        for trace, why in misfits.items()
    )
    listed = "".join(dict.fromkeys(lines))
    raise InvalidInput(f"'{name}' was not saved for these arguments; its traces are:{listed}")


def _width(trace: StoredTrace) -> int:
    return sum(each.type.dtype.itemsize for each in trace.inputs.values())


class _Match:
    """One attempt to fit a call to a trace. It raises `InvalidInput` to say what does not fit."""

    def __init__(self, latitude: _Latitude, takes_shapes: bool) -> None:
        self._latitude = latitude
        self._is_lenient = latitude is _Latitude.EVIDENT
        self._takes_shapes = takes_shapes
        self._values: dict[int, Any] = {}

    def call(
        self, trace: StoredTrace, positional: Sequence[Any], keywords: Mapping[str, Any]
    ) -> list[Any]:
        wanted, parameters = trace.arguments, trace.parameters
        given = parameters.named(positional, keywords)
        for name in given.keys() - wanted.keys():
            if (legal := _legal_name(name)) not in wanted or legal in given:
                raise InvalidInput(f"it has no argument '{name}'")
            given[legal] = given.pop(name)
        for name, structure in wanted.items():
            if name not in given and name not in parameters.defaults:
                raise InvalidInput(f"'{name}' is missing")
            self._fit(structure, given[name] if name in given else parameters.defaults[name], name)
        return [self._values[index] for index in range(len(self._values))]

    def _fit(self, structure: Structure, value: Any, path: str) -> None:
        if isinstance(structure, Tensor):
            fits = self._tensor(structure, value, path)
        elif isinstance(structure, Literal):
            fits = self._equals(structure.value, value)
        elif isinstance(structure, Composite):
            fits = self._composite(structure, value, path)
        elif fits := (pairs := self._members(structure, value)) is not None:
            for key, (inner, member) in (pairs or {}).items():
                self._fit(inner, member, f"{path}[{key!r}]")
        if not fits and not self._is_lenient:
            raise InvalidInput  # Only the last attempt's reason is shown, and words take time.
        if not fits:
            raise InvalidInput(f"{path} must be {spell_structure(structure)}, not {_spell(value)}")

    def _tensor(self, tensor: Tensor, value: Any, path: str) -> bool:
        type = tensor.type
        if self._takes_shapes and isinstance(value, tuple):
            value = blank(value, type)
        if isinstance(value, (Ragged, Sparse)):
            return False
        dtype = getattr(value, "dtype", None)
        if isinstance(dtype, np.dtype) and dtype.kind not in "OSU":
            # It may be a tracer of JAX's, so it is converted only when the function is called.
            is_alike = dtype == type.dtype or (
                self._is_lenient and number_kind(dtype) == number_kind(type.dtype)
            )
            shape = tuple(size if isinstance(size, int) else None for size in value.shape)
            self._values[tensor.index] = value
            return is_alike and shapes_compatible(shape, type.shape)
        if self._latitude is _Latitude.EXACT and not (dtype is not None and type.dtype.hasobject):
            return False
        array = self._values[tensor.index] = as_tensor(value, type, path)
        if self._is_lenient or type.dtype.kind not in "iu" or not array.size:
            return True
        return np.asarray(value).dtype.kind != "f"

    def _equals(self, expected: Any, value: Any) -> bool:
        if isinstance(expected, np.dtype):
            is_dtype = isinstance(value, (np.dtype, type, str))
            return is_dtype and _is_dtype(value, expected)
        if isinstance(value, (np.ndarray, np.generic)):
            if not self._is_lenient:
                return False
            value = value.tolist()
        if isinstance(expected, list) and isinstance(value, tuple):  # A shape.
            value = list(value)
        return not hasattr(value, "dtype") and (value == expected) is True

    def _composite(self, composite: Composite, value: Any, path: str) -> bool:
        parts, declared = composite.parts, composite.shape
        if composite.kind == RAGGED:
            if not (isinstance(value, Ragged) or self._is_lenient):
                return False
            inner = parts[0].type.shape
            given = ragged_components(value, len(parts) - 1, inner and inner[1:], path)
            sizes = [{len(given[1]) - 1}, *map(_row_lengths, given[1:])]
            pairs = zip(declared or (), sizes, strict=False)
            if any(size is not None and found - {size} for size, found in pairs):
                return False
        elif isinstance(value, Sparse) and shapes_compatible(value.shape, declared):
            given = value.components()
        else:
            return False
        values = parts[composite.kind != RAGGED]
        loose = _Match(_Latitude.EVIDENT, takes_shapes=False)
        loose._values = self._values
        return all(
            (self if part is values else loose)._tensor(part, each, path)
            for part, each in zip(parts, given, strict=True)
        )

    def _members(self, structure: Any, value: Any) -> dict[Any, tuple[Structure, Any]] | None:
        """Each member with its value, if the value is that kind of container."""
        if isinstance(structure, Record):
            structure = structure.fields
            if not isinstance(value, Mapping) and all(hasattr(value, key) for key in structure):
                value = {key: getattr(value, key) for key in getattr(value, "_fields", structure)}
            elif not self._is_lenient:
                return None
            elif isinstance(value, (list, tuple)) and len(value) == len(structure):
                value = dict(zip(structure, value, strict=True))
        if isinstance(structure, Mapping):
            if not isinstance(value, Mapping) or value.keys() != structure.keys():
                return None
            return {key: (each, value[key]) for key, each in structure.items()}
        kinds = (list, tuple) if self._is_lenient else type(structure)
        if not isinstance(value, kinds) or len(value) != len(structure):
            return None
        return dict(enumerate(zip(structure, value, strict=True)))


def _legal_name(name: str) -> str:
    """As TensorFlow stores a keyword such as `a/b`."""
    legal = re.sub(r"\W", "_", name)
    return legal if legal[:1].isalpha() else f"arg_{legal}"


def _is_dtype(value: Any, expected: np.dtype[Any]) -> bool:
    try:
        return spell_dtype(np.dtype(value)) == spell_dtype(expected)
    except TypeError:
        return False


def _row_lengths(splits: Any) -> set[int]:
    return set(np.unique(np.diff(splits)).tolist()) if isinstance(splits, np.ndarray) else set()


def _spell(value: Any) -> str:
    if not isinstance(getattr(value, "dtype", None), np.dtype):
        return reprlib.repr(value)
    kind = f"{type(value).__name__.lower()} " if isinstance(value, (Ragged, Sparse)) else ""
    return kind + spell_dtype(value.dtype) + spell_shape(value.shape)


def nested(structure: Structure, results: Sequence[Any]) -> Any:
    """A trace's results, as it returned them."""
    match structure:
        case Tensor():
            return results[structure.index]
        case Literal():
            return structure.value
        case Composite():
            return from_components(structure.kind, [results[p.index] for p in structure.parts])
        case Record():
            members = [nested(each, results) for each in structure.fields.values()]
            return _record(structure.name, tuple(structure.fields), members)
        case dict():
            return {key: nested(each, results) for key, each in structure.items()}
    return type(structure)(nested(each, results) for each in structure)


def _record(name: str, fields: tuple[str, ...], members: Sequence[Any]) -> Any:
    return _record_class(name, fields)(*members)


@cache
def _record_class(name: str, fields: tuple[str, ...]) -> Any:
    """It is in no module, so its values pickle as the call that makes them."""
    make: Any = collections.namedtuple
    is_legal = name.isidentifier() and not keyword.iskeyword(name)
    made = make(name if is_legal else "Record", fields, rename=True)
    made.__reduce__ = lambda self: (_record, (name, fields, tuple(self)))
    return made
