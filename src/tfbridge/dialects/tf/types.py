"""TensorFlow's element types, spelled `!tf_type.*`, and how tensor types relate."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tfbridge import ir
from tfbridge.errors import Unsupported
from tfbridge.ir import ComplexType, FloatType, IntegerType, Shape, TensorType, Type
from tfbridge.ir.types import refine_shape, shapes_compatible


@dataclass(frozen=True, eq=False, repr=False)
class NamedType(Type):
    """A type with no parameters, such as `!tf_type.string`."""

    name: str

    def spell(self) -> str:
        return f"!tf_type.{self.name}"


@dataclass(frozen=True, eq=False, repr=False)
class QuantizedType(NamedType):
    """One of TensorFlow's quantized integers, such as `!tf_type.qint8`."""

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.name.removeprefix("q"))


@dataclass(frozen=True, eq=False, repr=False)
class RefType(Type):
    """The element of a TF1 reference variable."""

    target: Type

    def spell(self) -> str:
        return f"!tf_type.{REF_NAMES[self.target]}"

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.target.dtype


@dataclass(frozen=True, eq=False, repr=False)
class HandleType(Type):
    """A resource or a variant. `subtypes` say what it holds, where that is known."""

    subtypes: tuple[Type, ...] = ()

    def _spell_as(self, name: str) -> str:
        return f"!tf_type.{name}" + (f"<{ir.spell_types(self.subtypes)}>" if self.subtypes else "")


@dataclass(frozen=True, eq=False, repr=False)
class ResourceType(HandleType):
    """`!tf_type.resource`: a handle to mutable state, such as a variable or a table."""

    def spell(self) -> str:
        return self._spell_as("resource")


@dataclass(frozen=True, eq=False, repr=False)
class VariantType(HandleType):
    """`!tf_type.variant`: an opaque value, such as a tensor list."""

    def spell(self) -> str:
        return self._spell_as("variant")


string, resource, variant = NamedType("string"), ResourceType(), VariantType()
qint8, quint8, qint16, quint16, qint32 = map(
    QuantizedType, ("qint8", "quint8", "qint16", "quint16", "qint32")
)

# The number in TensorFlow's DataType enum, the name after DT_ there, and the type.
_DATA_TYPES: list[tuple[int, str, Type]] = [
    (1, "float", ir.f32),
    (2, "double", ir.f64),
    (3, "int32", ir.i32),
    (4, "uint8", ir.ui8),
    (5, "int16", ir.i16),
    (6, "int8", ir.i8),
    (7, "string", string),
    (8, "complex64", ir.complex64),
    (9, "int64", ir.i64),
    (10, "bool", ir.i1),
    (11, "qint8", qint8),
    (12, "quint8", quint8),
    (13, "qint32", qint32),
    (14, "bfloat16", ir.bf16),
    (15, "qint16", qint16),
    (16, "quint16", quint16),
    (17, "uint16", ir.ui16),
    (18, "complex128", ir.complex128),
    (19, "half", ir.f16),
    (20, "resource", resource),
    (21, "variant", variant),
    (22, "uint32", ir.ui32),
    (23, "uint64", ir.ui64),
    (24, "float8_e5m2", FloatType("f8E5M2")),
    (25, "float8_e4m3fn", FloatType("f8E4M3FN")),
    (26, "float8_e4m3fnuz", FloatType("f8E4M3FNUZ")),
    (27, "float8_e4m3b11fnuz", FloatType("f8E4M3B11FNUZ")),
    (28, "float8_e5m2fnuz", FloatType("f8E5M2FNUZ")),
    (29, "int4", IntegerType(4)),
    (30, "uint4", IntegerType(4, "ui")),
    (31, "int2", IntegerType(2)),
    (32, "uint2", IntegerType(2, "ui")),
    (33, "float4_e2m1fn", FloatType("f4E2M1FN")),
]
_REF_OFFSET = 100
_BY_NUMBER = {number: type for number, _, type in _DATA_TYPES}
_NUMBERS = {type: number for number, _, type in _DATA_TYPES}

DATA_TYPE_NAMES = {number: f"DT_{name.upper()}" for number, name, _ in _DATA_TYPES}
REF_NAMES = {type: f"{name.replace('_', '')}ref" for _, name, type in _DATA_TYPES} | {
    ir.f32: "f32ref",
    ir.f64: "f64ref",
}


def type_from_enum(number: int) -> Type:
    """The element type for a value of TensorFlow's DataType enum."""
    if number - _REF_OFFSET in _BY_NUMBER:
        return RefType(_BY_NUMBER[number - _REF_OFFSET])
    if number not in _BY_NUMBER:
        raise Unsupported(f"the data type number {number} is not one that TensorFlow 2.22 defines")
    return _BY_NUMBER[number]


def enum_from_type(element: Type) -> int:
    if isinstance(element, RefType):
        return _NUMBERS[element.target] + _REF_OFFSET
    if (plain := without_subtypes(element)) not in _NUMBERS:
        raise Unsupported(f"TensorFlow has no data type for {element}")
    return _NUMBERS[plain]


def is_tf_element(element: Type) -> bool:
    return isinstance(element, (RefType, HandleType)) or element in _NUMBERS


def element_of(dtype: Any) -> Type:
    """The element type for a NumPy dtype. Objects are strings."""
    return string if np.dtype(dtype).kind in "OSU" else ir.numeric_type(dtype)


def zero_array(dtype: np.dtype[Any]) -> ir.Array:
    """A scalar. The zero of strings is the empty one."""
    return np.array(b"" if dtype.kind == "O" else 0, dtype)


def type_of(array: ir.Array) -> TensorType:
    return TensorType(array.shape, element_of(array.dtype))


def without_ref(type: Type) -> Type:
    """For a tensor or an element."""
    if not isinstance(element := type.element, RefType):
        return type
    return type.with_element(element.target) if isinstance(type, TensorType) else element.target


def without_subtypes(type: Type) -> Type:
    """For a tensor or an element."""
    if not isinstance(element := type.element, HandleType):
        return type
    plain = element.__class__()
    return type.with_element(plain) if isinstance(type, TensorType) else plain


def plain_element(type: Type) -> Type:
    """The element as a GraphDef's DataType has it: no reference, and no subtypes."""
    return without_subtypes(without_ref(type.element))


def has_gradient(type: Type) -> bool:
    """Whether it holds floats, real or complex."""
    return isinstance(without_ref(type).element, (FloatType, ComplexType))


def is_reference(type: Type) -> bool:
    return isinstance(type.element, RefType)


def is_resource(type: Type) -> bool:
    return isinstance(type.element, ResourceType)


def handles(values: Iterable[ir.Value]) -> list[ir.Value]:
    return [value for value in values if is_resource(value.type)]


def is_variant(type: Type) -> bool:
    return isinstance(type.element, VariantType)


def subtype(type: Type) -> Type | None:
    """What a tensor of resources or variants holds, if that is one known type."""
    element = type.element
    if isinstance(element, HandleType) and len(element.subtypes) == 1:
        return element.subtypes[0]
    return None


def relax_shape(first: Shape, second: Shape) -> Shape:
    """Only what two shapes agree on."""
    if first is None or second is None or len(first) != len(second):
        return None
    return tuple(a if a == b else None for a, b in zip(first, second, strict=True))


def refine(first: Type, second: Type) -> Type | None:
    """All that two types know, or None if no value could have both. Keeps `first`'s ref-ness."""
    if first is second:
        return first
    if not (isinstance(first, TensorType) and isinstance(second, TensorType)):
        return _refine_element(first, second)
    element = _refine_element(first.element, second.element)
    if element is None or not shapes_compatible(first.shape, second.shape):
        return None
    return TensorType(refine_shape(first.shape, second.shape), element)


def _refine_element(first: Type, second: Type) -> Type | None:
    if isinstance(first, HandleType) and isinstance(second, first.__class__):
        if not first.subtypes or not second.subtypes:
            return first if first.subtypes else second
        if len(first.subtypes) != len(second.subtypes):
            return None
        held = [each for each in map(refine, first.subtypes, second.subtypes) if each is not None]
        return first.__class__(tuple(held)) if len(held) == len(first.subtypes) else None
    same = without_subtypes(without_ref(first)) is without_subtypes(without_ref(second))
    return first if same and not isinstance(first, TensorType) else None


def compatible(first: Type, second: Type) -> bool:
    """Whether a value of one type may turn out to have the other. References do not count."""
    return refine(first, second) is not None
