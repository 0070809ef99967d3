"""Builtin types. They are interned, so equal types are one object and compare in O(1)."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal

import numpy as np

Dim = int | None
"""A dimension's size; None is `?`."""
Shape = tuple[Dim, ...] | None
"""None is an unknown rank."""


def dtype_named(name: str) -> np.dtype[Any]:
    if not hasattr(np, name):
        # It teaches NumPy the narrow types, which most inputs never need.
        import ml_dtypes  # noqa: F401
    return np.dtype(name)


class _Interned(type):
    """The metaclass that makes equal types one object."""

    def __init__(cls, *args: Any) -> None:
        super().__init__(*args)
        cls._instances: dict[tuple[Any, ...], Any] = {}

    def __call__(cls, *args: Any, **keywords: Any) -> Any:
        if not keywords:
            try:
                return cls._instances[args]
            except (KeyError, TypeError):
                pass
        fresh = super().__call__(*args, **keywords)
        fields = tuple(getattr(fresh, field.name) for field in dataclasses.fields(fresh))
        shared = cls._instances.setdefault(fields, fresh)
        if not keywords and args == fields[: len(args)]:
            cls._instances[fields[: len(args)]] = shared
        return shared


@dataclass(frozen=True, eq=False, repr=False)
class Type(metaclass=_Interned):
    """The base of all types.

    A subclass defines `spell`. With fields, it is a dataclass with `frozen=True, eq=False,
    repr=False`.
    """

    def spell(self) -> str:
        raise NotImplementedError

    @cached_property
    def text(self) -> str:
        return self.spell()

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return self.text

    @property
    def dtype(self) -> np.dtype[Any]:
        """How NumPy holds the elements. Whatever is not a number is an object."""
        return np.dtype(object)

    # Every type answers as a tensor would, so that passes need no casts to ask.

    @property
    def shape(self) -> Shape:
        return None

    @property
    def element(self) -> Type:
        return self

    @property
    def rank(self) -> int | None:
        return None if self.shape is None else len(self.shape)

    @cached_property
    def is_static(self) -> bool:
        return self.shape is not None and None not in self.shape

    @cached_property
    def dims(self) -> tuple[int, ...]:
        """The shape of a type that is known to be static."""
        if self.shape is None or not self.is_static:
            raise ValueError(f"{self} has no static shape")
        return tuple(size for size in self.shape if size is not None)

    @property
    def size(self) -> int:
        """The number of elements of a type that is known to be static."""
        return math.prod(self.dims)

    def with_shape(self, shape: Iterable[Dim] | None) -> TensorType:
        return TensorType(None if shape is None else tuple(shape), self.element)

    def with_element(self, element: Type) -> TensorType:
        return TensorType(self.shape, element)


@dataclass(frozen=True, eq=False, repr=False)
class IntegerType(Type):
    """An integer of some width: signless, signed or unsigned."""

    width: int
    sign: Literal["i", "si", "ui"] = "i"

    def spell(self) -> str:
        return f"{self.sign}{self.width}"

    @property
    def is_unsigned(self) -> bool:
        return self.sign == "ui"

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        if self.width == 1:
            return np.dtype(np.bool_)
        stem = "uint" if self.is_unsigned else "int"
        if self.width in (2, 4):
            return dtype_named(f"{stem}{self.width}")
        return np.dtype(f"{stem}{next((n for n in (8, 16, 32) if self.width <= n), 64)}")


# For each float type: its name in NumPy, its width, and the bits of its significand.
FLOAT_FORMATS = {
    "f16": ("float16", 16, 11),
    "f32": ("float32", 32, 24),
    "f64": ("float64", 64, 53),
    "bf16": ("bfloat16", 16, 8),
    "f8E3M4": ("float8_e3m4", 8, 5),
    "f8E4M3": ("float8_e4m3", 8, 4),
    "f8E4M3FN": ("float8_e4m3fn", 8, 4),
    "f8E4M3FNUZ": ("float8_e4m3fnuz", 8, 4),
    "f8E4M3B11FNUZ": ("float8_e4m3b11fnuz", 8, 4),
    "f8E5M2": ("float8_e5m2", 8, 3),
    "f8E5M2FNUZ": ("float8_e5m2fnuz", 8, 3),
    "f8E8M0FNU": ("float8_e8m0fnu", 8, 1),
    "f4E2M1FN": ("float4_e2m1fn", 4, 2),
}


@dataclass(frozen=True, eq=False, repr=False)
class FloatType(Type):
    """A floating-point type, such as `f32` or `bf16`."""

    name: str

    def spell(self) -> str:
        return self.name

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        return dtype_named(FLOAT_FORMATS[self.name][0])

    @property
    def width(self) -> int:
        return FLOAT_FORMATS[self.name][1]

    @property
    def precision(self) -> int:
        return FLOAT_FORMATS[self.name][2]


@dataclass(frozen=True, eq=False, repr=False)
class ComplexType(Type):
    """`complex<f32>` and the like."""

    part: Type

    def spell(self) -> str:
        return f"complex<{self.part}>"

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.complex128 if self.part is f64 else np.complex64)


class IndexType(Type):
    """`index`: the integer for sizes and positions."""

    def spell(self) -> str:
        return "index"

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(np.int64)


class NoneType(Type):
    """`none`: the type with no values."""

    def spell(self) -> str:
        return "none"


def shapes_compatible(first: Shape, second: Shape) -> bool:
    """Whether one tensor could have both."""
    if first is None or second is None:
        return True
    return len(first) == len(second) and all(
        a is None or b is None or a == b for a, b in zip(first, second, strict=True)
    )


def refine_shape(first: Shape, second: Shape) -> Shape:
    """All that two compatible shapes know."""
    if first is None or second is None:
        return second if first is None else first
    return tuple(b if a is None else a for a, b in zip(first, second, strict=True))


def spell_dims(shape: Iterable[Dim]) -> list[str]:
    return ["?" if size is None else str(size) for size in shape]


@dataclass(frozen=True, eq=False, repr=False)
class ShapedType(Type):
    """The base of the types that have a shape and an element type."""

    _shape: Shape
    _element: Type
    encoding: Any = None

    def __post_init__(self) -> None:
        if self._shape is not None:
            plain = tuple(size if size is None else int(size) for size in self._shape)
            object.__setattr__(self, "_shape", plain)

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def element(self) -> Type:
        return self._element

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._element.dtype

    def _parameters(self) -> str:
        sizes = ["*"] if self._shape is None else spell_dims(self._shape)
        encoding = "" if self.encoding is None else f", {self.encoding}"
        return "x".join([*sizes, self._element.text]) + encoding


class TensorType(ShapedType):
    """`TensorType((2, None), f32)` is `tensor<2x?xf32>`."""

    def spell(self) -> str:
        return f"tensor<{self._parameters()}>"


class VectorType(ShapedType):
    """`vector<4xf32>` and the like."""

    def spell(self) -> str:
        return f"vector<{self._parameters()}>"


class MemRefType(ShapedType):
    """`memref<4xf32>` and the like: a buffer in memory."""

    def spell(self) -> str:
        return f"memref<{self._parameters()}>"


def spell_types(types: Iterable[Type]) -> str:
    return ", ".join([each.text for each in types])


def spell_results(types: Iterable[Type]) -> str:
    """What follows an arrow: one type alone, or a list in parentheses."""
    listed = list(types)
    if len(listed) == 1 and not isinstance(listed[0], FunctionType):
        return listed[0].text
    return f"({spell_types(listed)})"


@dataclass(frozen=True, eq=False, repr=False)
class FunctionType(Type):
    """The types of a function's arguments and results."""

    inputs: tuple[Type, ...]
    results: tuple[Type, ...]

    def spell(self) -> str:
        return f"({spell_types(self.inputs)}) -> {spell_results(self.results)}"


@dataclass(frozen=True, eq=False, repr=False)
class TupleType(Type):
    """`tuple<i32, f32>` and the like."""

    members: tuple[Type, ...]

    def spell(self) -> str:
        return f"tuple<{spell_types(self.members)}>"


@dataclass(frozen=True, eq=False, repr=False)
class OpaqueType(Type):
    """A dialect type that is known only by its spelling, `!` included."""

    spelling: str

    def spell(self) -> str:
        return self.spelling


i1, i8, i16, i32, i64 = (IntegerType(width) for width in (1, 8, 16, 32, 64))
ui8, ui16, ui32, ui64 = (IntegerType(width, "ui") for width in (8, 16, 32, 64))
f16, bf16, f32, f64 = (FloatType(name) for name in ("f16", "bf16", "f32", "f64"))
complex64, complex128 = ComplexType(f32), ComplexType(f64)
index = IndexType()

_NUMERIC_TYPES: dict[str, Type] = {
    "bool": i1,
    **{f"int{width}": IntegerType(width) for width in (2, 4, 8, 16, 32, 64)},
    **{f"uint{width}": IntegerType(width, "ui") for width in (2, 4, 8, 16, 32, 64)},
    **{dtype: FloatType(name) for name, (dtype, _, _) in FLOAT_FORMATS.items()},
    "complex64": complex64,
    "complex128": complex128,
}


@cache
def numeric_type(dtype: Any) -> Type:
    """The element type for a NumPy dtype of numbers or booleans."""
    return _NUMERIC_TYPES[np.dtype(dtype).name]
