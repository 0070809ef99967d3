"""Parsing attributes and locations."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

from tfbridge.ir.attributes import (
    UNIT,
    Attribute,
    DenseArray,
    FloatAttr,
    IntAttr,
    OpaqueAttribute,
    SymbolRef,
    TypedAttribute,
)
from tfbridge.ir.locations import UNKNOWN, CallSiteLoc, FileLoc, FusedLoc, Location, NameLoc, fuse
from tfbridge.ir.registry import Hook
from tfbridge.ir.text.literals import LiteralError, Number, Scalar, typed_elements, typed_scalar
from tfbridge.ir.text.scanner import MAX_NESTING
from tfbridge.ir.text.type_syntax import TypeParser
from tfbridge.ir.types import FloatType, Type, f32, f64, i1, i64

attribute_parser = Hook[Callable[[Any], Attribute]]()
"""Keyed `dialect.mnemonic`. It gets the `Parser`, and reads what follows the mnemonic."""

_NUMBER = re.compile(r"(-?)\s*(0x[0-9A-Fa-f]{1,500}|[0-9]{1,500}(?:\.[0-9]*(?:[eE][-+]?[0-9]+)?)?)")
_SYMBOL = re.compile(r'@(?=")|@([A-Za-z_][A-Za-z0-9_$.\-]*)')
_SHORT_DICTIONARY = re.compile(r"\{[^{}]{0,400}\}")
_LOCATION_ALIAS = re.compile(r"^\s*?(#[\w$\-]+)\s*=\s*(?=loc\b)", re.MULTILINE)
_LAST_ALIAS = re.compile(r"(#[\w$\-]+)\s*\)")
_RANGE_END = re.compile(r"to\s*[0-9]*:[0-9]+")
_KEYWORDS = {"true": True, "false": False, "unit": UNIT}
_KEPT_AS_TEXT = ("dense_resource", "sparse", "affine_map", "affine_set", "strided")


class AttributeParser(TypeParser):
    """The layer of the parser that reads attributes and locations."""

    @cached_property
    def _dictionaries(self) -> dict[str, dict[str, Attribute]]:
        return {}

    def attribute(self) -> Attribute:
        start = self.position
        self.descend()
        try:
            return self._any_attribute()
        except LiteralError as error:
            raise self.error(str(error), at=start) from None
        finally:
            self.ascend()

    def dictionary(self) -> dict[str, Attribute]:
        short = _SHORT_DICTIONARY.match(self.text, self.position)
        if short and (known := self._dictionaries.get(short[0])):
            self.seek(short.end())
            return dict(known)
        entries: dict[str, Attribute] = {}
        expansion = self._expansion

        def entry() -> None:
            start = self.position
            name = self.name_or_string("the name of an attribute")
            if name in entries:
                raise self.error(f"the attribute '{name}' is given twice", at=start)
            entries[name] = self.attribute() if self.accept("=") else UNIT

        self.delimited("{", entry, "}")
        # The match may have stopped at a brace in a string; then it is not this dictionary.
        is_whole = short and not self.text[short.end() : self.position].strip()
        if short and is_whole and expansion == self._expansion:
            self._dictionaries[short[0]] = dict(entries)
        return entries

    def optional_dictionary(self, keyword: bool = False) -> dict[str, Attribute]:
        """`{...}`, or with `keyword` `attributes {...}`, if it is there."""
        present = self.accept_keyword("attributes") if keyword else self.peek("{")
        return self.dictionary() if present else {}

    def symbol_name(self) -> str:
        return self.expect_pattern(_SYMBOL, "a symbol such as @name")[1] or self.string()

    def symbol_reference(self) -> SymbolRef:
        path = [self.symbol_name()]
        while self.accept("::"):
            path.append(self.symbol_name())
        return SymbolRef(path[0], tuple(path[1:]))

    def _any_attribute(self) -> Attribute:
        if self.peek('"'):
            text = self.string()
            if self.accept(":"):
                self.type()
            return text
        if self.peek("["):
            return tuple(self.delimited("[", self.attribute, "]"))
        if self.peek("{"):
            return self.dictionary()
        if self.peek("@"):
            return self.symbol_reference()
        if self.peek("#"):
            item = self.dialect_item(attribute_parser, OpaqueAttribute)
            is_typed = isinstance(item, TypedAttribute) and self.accept(":")
            return replace(item, type=self.type()) if is_typed else item
        if number := self._accept_number():
            default = f64 if "." in number.text else i64
            return _number_attribute(number, self.type() if self.accept(":") else default)
        word = self.peek_identifier()
        if word in _KEYWORDS:
            return _KEYWORDS[self.identifier()]
        if word == "dense":
            return self._dense_elements()
        if word == "array":
            return self._dense_array()
        if word == "loc":
            return self.optional_location()
        if word in _KEPT_AS_TEXT:
            spelling = self.identifier() + self.skip_angle_brackets()
            return OpaqueAttribute(f"{spelling} : {self.type()}" if self.accept(":") else spelling)
        if word is None and not self.peek("(") and not self.peek("!"):
            raise self.expected("an attribute value")
        return self.type()

    def _accept_number(self) -> Number | None:
        match = self.accept_pattern(_NUMBER)
        return Number(match[1] + match[2]) if match else None

    def _number(self) -> Number:
        if number := self._accept_number():
            return number
        raise self.expected("a number")

    def _scalar(self) -> Scalar:
        if self.peek('"'):
            return self.string()
        if self.accept("("):
            real = self._number()
            self.expect(",")
            imaginary = self._number()
            self.expect(")")
            return real, imaginary
        if self.accept_keyword("true"):
            return True
        return False if self.accept_keyword("false") else self._number()

    def _nested_list(self, items: list[Scalar]) -> tuple[int, ...]:
        """Collects the scalars, and returns the shape that the brackets give them."""
        if not self.peek("["):
            items.append(self._scalar())
            return ()
        self.descend()
        rows = self.delimited("[", lambda: self._nested_list(items), "]")
        self.ascend()
        if len(set(rows)) > 1:
            raise LiteralError("the rows of this dense value differ in shape")
        return (len(rows), *rows[0]) if rows else (0,)

    def _dense_elements(self) -> Attribute:
        self.identifier()
        self.expect("<")
        items: list[Scalar] = []
        shape = () if self.peek(">") else self._nested_list(items)
        self.expect(">")
        self.expect(":")
        return typed_elements(items, shape or None, self.type())

    def _dense_array(self) -> DenseArray:
        self.identifier()
        self.expect("<")
        element = self.type()
        items = self.separated(self._scalar) if self.accept(":") else []
        self.expect(">")
        return DenseArray([typed_scalar(item, element) for item in items], element)

    def optional_location(self) -> Location | None:
        """`loc(...)`, if it is there."""
        if not self.accept_keyword("loc"):
            return None
        self.expect("(")
        location = self._location()
        self.expect(")")
        return location

    def _location(self) -> Location:
        self.descend()
        location = self._any_location()
        self.ascend()
        return location

    def _any_location(self) -> Location:
        if self.peek("#"):
            start = self.position
            aliased = self.dialect_item(attribute_parser, OpaqueAttribute)
            if not isinstance(aliased, Location):
                raise self.error("this alias is not a location", at=start)
            return aliased
        if self.accept_keyword("unknown"):
            return UNKNOWN
        if self.accept_keyword("callsite"):
            return self._call_site()
        if self.accept_keyword("fused"):
            metadata = self.delimited("<", self.attribute, ">") if self.peek("<") else []
            parts = self.delimited("[", self._location, "]")
            return FusedLoc(tuple(parts), metadata[0]) if metadata else fuse(parts)
        name = self.string()
        if self.accept(":"):
            place = FileLoc(name, self.integer(), self.integer() if self.accept(":") else 0)
            self.accept_pattern(_RANGE_END)
            return place
        children = self.delimited("(", self._location, ")") if self.peek("(") else []
        return NameLoc(name, *children[:1])

    def _call_site(self) -> Location:
        """JAX records whole Python stacks. Callers that would nest too deeply are left out."""
        self.expect("(")
        callee = self._location()
        self.expect_keyword("at")
        if named := _LAST_ALIAS.match(self.text, self.position):
            known = self._aliases.get(named[1])
            if self._depth + (known.depth if known else 0) > MAX_NESTING // 2:
                self.seek(named.end())
                return callee
        caller = self._location()
        self.expect(")")
        return CallSiteLoc(callee, caller)

    @cached_property
    def _location_definitions(self) -> dict[str, int]:
        return {match[1]: match.end() for match in _LOCATION_ALIAS.finditer(self.text)}

    def _use_alias(self, name: str, start: int) -> Any:
        """The aliases of locations come at the end of a file, after their uses."""
        if name not in self._aliases and name in self._location_definitions:
            resume = self.position
            self.seek(self._location_definitions.pop(name))
            self._define_alias(name, self.optional_location)
            self.position = resume
        return super()._use_alias(name, start)


def _number_attribute(number: Number, type: Type) -> Attribute:
    value = typed_scalar(number, type)
    if isinstance(type, FloatType):
        return float(value) if type is f32 else FloatAttr(float(value), type)
    if type is i1:
        return bool(value)
    return value if type is i64 else IntAttr(value, type)
