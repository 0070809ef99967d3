"""The text of attributes and locations."""

import re
from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np

from tfbridge.ir.attributes import (
    UNIT,
    Attribute,
    DenseArray,
    DenseElements,
    DialectAttribute,
    SymbolRef,
    to_bytes,
)
from tfbridge.ir.locations import CallSiteLoc, FileLoc, FusedLoc, Location, NameLoc
from tfbridge.ir.text.floats import spell_float
from tfbridge.ir.types import ComplexType, FloatType, Type, f32, f64, i1, i64

_IDENTIFIER = re.compile(r"[A-Za-z_][A-Za-z0-9_$.]*")
_NEEDS_ESCAPE = re.compile(rb'[^ -~]|["\\]')
_LONGEST_LISTED_TENSOR = 100


def spell_string(text: str | bytes) -> str:
    data = to_bytes(text) if isinstance(text, str) else text
    escaped = _NEEDS_ESCAPE.sub(lambda m: rb"\\" if m[0] == b"\\" else b"\\%02X" % m[0][0], data)
    return f'"{escaped.decode("ascii")}"'


def spell_name(name: str) -> str:
    """Bare if it can be, otherwise quoted."""
    return name if _IDENTIFIER.fullmatch(name) else spell_string(name)


def spell_dictionary(attributes: Mapping[str, Attribute], elide_above: int | None = None) -> str:
    entries = [
        spell_name(name)
        if value is UNIT
        else f"{spell_name(name)} = {spell_attribute(value, elide_above)}"
        for name, value in sorted(attributes.items())
    ]
    return f"{{{', '.join(entries)}}}"


def spell_attribute(value: Attribute, elide_above: int | None = None, bare: bool = False) -> str:
    """`bare` leaves out `: i64` and `: f64`, as MLIR does inside an array."""
    if isinstance(value, str):
        return spell_string(value)
    if isinstance(value, (bool, np.bool_)):
        return "true" if value else "false"
    if isinstance(value, (int, np.integer)):
        type = getattr(value, "type", i64)
        return str(int(value)) if bare and type is i64 else f"{int(value)} : {type}"
    if isinstance(value, (float, np.floating)):
        type = getattr(value, "type", f32)
        text = spell_float(float(value), cast(FloatType, type))
        return text if bare and type is f64 and "x" not in text else f"{text} : {type}"
    if isinstance(value, DenseArray):
        items = ", ".join(map(_element_speller(value.element), value))
        return f"array<{value.element}{': ' if items else ''}{items}>"
    if isinstance(value, (tuple, list)):
        return f"[{', '.join([spell_attribute(item, elide_above, True) for item in value])}]"
    if isinstance(value, dict):
        return spell_dictionary(value, elide_above)
    if isinstance(value, DenseElements):
        return f"{_spell_elements(value, elide_above)} : {value.type}"
    if isinstance(value, SymbolRef):
        return "::".join(f"@{spell_name(name)}" for name in (value.name, *value.nested))
    if isinstance(value, Location):
        return f"loc({spell_location(value)})"
    if value is UNIT or isinstance(value, (Type, DialectAttribute)):
        return str(value)
    raise TypeError(f"{value!r} is not an attribute")


def _element_speller(element: Type) -> Callable[[Any], str]:
    if isinstance(element, FloatType):
        return lambda x: spell_float(x, element)
    if isinstance(element, ComplexType):
        part = _element_speller(element.part)
        return lambda z: f"({part(z.real)},{part(z.imag)})"
    if element is i1:
        return lambda x: "true" if x else "false"
    return spell_string if element.dtype == object else lambda x: str(int(x))


def _spell_elements(value: DenseElements, elide_above: int | None) -> str:
    array, element = value.array, value.type.element
    spell = _element_speller(element)
    if value.is_splat:
        return f"dense<{spell(array.flat[0])}>"
    if elide_above is not None and array.size > elide_above:
        return "dense_resource<__elided__>"
    # Releases of MLIR disagree on how hex packs booleans, so those stay listed.
    if array.size > _LONGEST_LISTED_TENSOR and array.dtype not in (object, bool):
        return f'dense<"0x{array.tobytes().hex().upper()}">'
    items = list(map(spell, array.flat))
    for size in reversed(array.shape if items else ()):
        items = [f"[{', '.join(items[at : at + size])}]" for at in range(0, len(items), size)]
    return f"dense<{''.join(items)}>"


def spell_location(location: Location, spell_part: Callable[[Location], str] | None = None) -> str:
    """What goes inside `loc(...)`. `spell_part` may put aliases for the inner locations."""
    part = spell_part or spell_location
    match location:
        case FileLoc(file, line, column):
            return f"{spell_string(file)}:{line}:{column}"
        case NameLoc(name, FileLoc() | NameLoc() | CallSiteLoc() | FusedLoc() as child):
            return f"{spell_string(name)}({part(child)})"
        case NameLoc(name):
            return spell_string(name)
        case CallSiteLoc(callee, caller):
            return f"callsite({part(callee)} at {part(caller)})"
        case FusedLoc(locations, metadata):
            extra = "" if metadata is None else f"<{spell_attribute(metadata)}>"
            return f"fused{extra}[{', '.join(map(part, locations))}]"
    return "unknown"
