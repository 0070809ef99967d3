"""Attributes, which read as Python values.

| MLIR                    | Python                                            |
|-------------------------|---------------------------------------------------|
| `true`                  | `bool`                                            |
| `1 : i64`, `1 : i32`    | `int`; for any other type the subclass `IntAttr`  |
| `1.0 : f32`, `1.0 : f64`| `float`; for any other type `FloatAttr`           |
| `"text"`                | `str`, with stray bytes as surrogate escapes      |
| `[1, 2]`, `{a = 1}`     | `tuple`, `dict`                                   |
| `f32`, `unit`, `@f`     | `Type`, `UNIT`, `SymbolRef`                       |
| `array<i32: 1, 2>`      | `DenseArray`, a `tuple`                           |
| `dense<1> : tensor<i32>`| `DenseElements`                                   |

Attribute values are shared between ops: replace them, never change them in place.
"""

from __future__ import annotations

import struct
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tfbridge.ir.types import NoneType, TensorType, Type, numeric_type

Attribute: TypeAlias = Any
Array: TypeAlias = NDArray[Any]


class _Unit:
    """The type of `UNIT`, the attribute that means something by being there."""

    def __repr__(self) -> str:
        return "unit"

    def __reduce__(self) -> str:
        return "UNIT"


UNIT = _Unit()


class IntAttr(int):
    """An `int` that also has an MLIR type."""

    type: Type

    def __new__(cls, value: int, type: Type) -> Self:
        self = super().__new__(cls, value)
        self.type = type
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return IntAttr, (int(self), self.type)


class FloatAttr(float):
    """A `float` that also has an MLIR type."""

    type: Type

    def __new__(cls, value: float, type: Type) -> Self:
        self = super().__new__(cls, value)
        self.type = type
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return FloatAttr, (float(self), self.type)


class DenseArray(tuple[Any, ...]):
    """`array<i64: 1, 2>`: a tuple that also has an element type."""

    element: Type

    def __new__(cls, values: Iterable[Any], element: Type) -> Self:
        self = super().__new__(cls, values)
        self.element = element
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return DenseArray, (tuple(self), self.element)


@dataclass(frozen=True, slots=True)
class SymbolRef:
    """`@name`, or `@name::@nested`."""

    name: str
    nested: tuple[str, ...] = ()


class DialectAttribute:
    """The base of the attributes that dialects define.

    Subclass as a frozen dataclass whose `str` is its whole spelling, `#` included.
    """

    def members(self) -> Iterable[Attribute]:
        """The attributes inside this one, where symbol references may hide."""
        return ()

    def with_members(self, members: Iterable[Attribute]) -> DialectAttribute:
        return self


@dataclass(frozen=True, kw_only=True)
class TypedAttribute(DialectAttribute):
    """A dialect attribute that `: type` follows. The parser reads that part itself."""

    type: Type = field(default_factory=NoneType)


@dataclass(frozen=True)
class OpaqueAttribute(DialectAttribute):
    """A dialect attribute that is known only by its spelling."""

    spelling: str

    def __str__(self) -> str:
        return self.spelling


class DenseElements:
    """A constant tensor. A splat is a broadcast view, so it costs one element whatever its size."""

    __slots__ = ("_hash", "array", "type")

    def __init__(self, values: Any, type: Type | None = None) -> None:
        """`values` are cast and broadcast to `type`. Only numbers can do without a type."""
        if type is None:
            array = np.asarray(values)
            type = TensorType(array.shape, numeric_type(array.dtype))
        else:
            array = np.asarray(values, type.dtype)
        self.type: Type = type
        if array.shape == type.dims:  # Broadcasting would take most of the time.
            self.array: Array = array.view()
            self.array.flags.writeable = False
        else:
            self.array = np.broadcast_to(array, type.dims)
        self._hash: int | None = None

    @property
    def is_splat(self) -> bool:
        array = self.array
        if array.size <= 1 or not any(array.strides):
            return array.size > 0
        first, last = array.flat[:1], array.flat[array.size - 1 :]
        if _content(first) != _content(last):
            return False
        return bool(_content(array) == _content(first) * array.size)

    def _identity(self) -> tuple[Type, Hashable]:
        return self.type, _content(self.array.flat[:1] if self.is_splat else self.array)

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(self._identity())
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, DenseElements)
            and self.type is other.type
            and self._identity() == other._identity()
        )

    def __repr__(self) -> str:
        return f"DenseElements({np.array2string(self.array, threshold=8)}, {self.type})"


def _content(array: Array) -> bytes | tuple[Any, ...]:
    """Bits, not numbers: -0.0 differs from 0.0, and a NaN equals itself."""
    return tuple(array.flat) if array.dtype == object else array.tobytes()


def attribute_key(value: Attribute) -> Hashable:
    """Equal exactly when MLIR's attributes are. Python alone takes 1, 1.0 and True for one."""
    if isinstance(value, int):
        return isinstance(value, bool), getattr(value, "type", None), int(value)
    if isinstance(value, float):
        return float, getattr(value, "type", None), struct.pack("d", value)
    if isinstance(value, (tuple, list)):
        return getattr(value, "element", tuple), *map(attribute_key, value)
    if isinstance(value, dict):
        return frozenset([(name, attribute_key(item)) for name, item in value.items()])
    if isinstance(value, DialectAttribute):
        return DialectAttribute, str(value)
    key: Hashable = value
    return key


def to_bytes(text: str) -> bytes:
    """The bytes that a string attribute stands for."""
    return text.encode("utf-8", "surrogateescape")


def from_bytes(data: bytes) -> str:
    """The string attribute for any bytes."""
    return data.decode("utf-8", "surrogateescape")
