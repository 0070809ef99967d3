"""Parsing types."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from tfbridge.ir import types
from tfbridge.ir.attributes import OpaqueAttribute
from tfbridge.ir.registry import Hook, find_dialect
from tfbridge.ir.text.scanner import MAX_NESTING, Scanner
from tfbridge.ir.text.spelling import spell_attribute
from tfbridge.ir.types import Dim, FunctionType, Shape, Type

MAX_ALIAS_EXPANSION = 1 << 24
"""The characters that other aliases may add to the definition of one."""

type_parser = Hook[Callable[[Any], Type]]()
"""Keyed `dialect.mnemonic`. It gets the `Parser`, and reads what follows the mnemonic."""

_SIMPLE_TENSOR = re.compile(r"tensor<[^<>]*>")
# No quote or slash, so that the match cannot end inside a string or a comment.
_SIMPLE_SIGNATURE = re.compile(r'\([^()"/]{0,400}\) -> (?:tensor<[^<>"/]*>|\([^()"/]{0,400}\))')
_DIMENSION = re.compile(r"(\?|[0-9]{1,18})\s*x")
_INTEGER_TYPE = re.compile(r"(i|si|ui)([0-9]{1,7})")
_PREFIXED = re.compile(r"[!#]([A-Za-z_][A-Za-z0-9_$\-]*)(?:\.([A-Za-z0-9_$.]+))?")
_SHAPED = {"tensor": types.TensorType, "vector": types.VectorType, "memref": types.MemRefType}
_NAMED: dict[str, Type] = {
    "index": types.index,
    "none": types.NoneType(),
    **{name: types.FloatType(name) for name in types.FLOAT_FORMATS},
}


class _Alias(NamedTuple):
    """The definition of an alias for a type or an attribute.

    `depth` and `length` are those of its text with the aliases in it spelled out.
    """

    value: Any
    depth: int
    length: int


class TypeParser(Scanner):
    """The layer of the parser that reads types."""

    def __init__(self, text: str, filename: str, first_line: int, allow_unregistered: bool) -> None:
        super().__init__(text, filename, first_line)
        self.allow_unregistered = allow_unregistered
        self._aliases: dict[str, _Alias] = {}
        self._expansion = 0
        """The characters that aliases have stood for. Text that adds to it is never memoized."""
        self._tensors: dict[str, Type] = {}
        self._signatures: dict[str, FunctionType] = {}

    def attribute(self) -> Any:
        raise NotImplementedError

    def type(self) -> Type:
        simple = _SIMPLE_TENSOR.match(self.text, self.position)
        if simple and (known := self._tensors.get(simple[0])):
            self.seek(simple.end())
            return known
        expansion = self._expansion
        self.descend()
        parsed = self._any_type()
        self.ascend()
        if simple and expansion == self._expansion:
            self._tensors[simple[0]] = parsed
        return parsed

    def types(self) -> list[Type]:
        """One or more, with no brackets."""
        return self.separated(self.type)

    def result_types(self) -> list[Type]:
        """What follows an arrow."""
        return self.delimited("(", self.type, ")") if self.peek("(") else [self.type()]

    def function_type(self) -> FunctionType:
        simple = _SIMPLE_SIGNATURE.match(self.text, self.position)
        if simple and (known := self._signatures.get(simple[0])):
            self.seek(simple.end())
            return known
        expansion = self._expansion
        inputs = self.delimited("(", self.type, ")")
        self.expect("->")
        parsed = FunctionType(tuple(inputs), tuple(self.result_types()))
        if simple and expansion == self._expansion:
            self._signatures[simple[0]] = parsed
        return parsed

    def _any_type(self) -> Type:
        if self.peek("("):
            return self.function_type()
        if self.peek("!"):
            parsed: Type = self.dialect_item(type_parser, types.OpaqueType)
            return parsed
        start = self.position
        name = self.identifier("a type")
        if name in _NAMED:
            return _NAMED[name]
        if integer := _INTEGER_TYPE.fullmatch(name):
            sign: Any = integer[1]
            return types.IntegerType(int(integer[2]), sign)
        if name == "tuple":
            return types.TupleType(tuple(self.delimited("<", self.type, ">")))
        if name != "complex" and name not in _SHAPED:
            raise self.error(f"there is no type '{name}'", at=start)
        self.expect("<")
        if name == "complex":
            parsed = types.ComplexType(self.type())
        else:
            shape, element = self._shape(), self.type()
            if isinstance(element, (types.TensorType, FunctionType, types.TupleType)):
                raise self.error(f"{element} cannot be the element of a {name}", at=start)
            parsed = _SHAPED[name](shape, element, self._encoding())
        self.expect(">")
        return parsed

    def _shape(self) -> Shape:
        if self.accept("*"):
            self.expect("x")
            return None
        sizes: list[Dim] = []
        while size := self.accept_pattern(_DIMENSION):
            sizes.append(None if size[1] == "?" else int(size[1]))
        return tuple(sizes)

    def _encoding(self) -> Any:
        return OpaqueAttribute(spell_attribute(self.attribute())) if self.accept(",") else None

    def _define_alias(self, name: str, parse: Callable[[], Any]) -> None:
        """Aliases of aliases can nest, or double in length, without any one line showing it."""
        start, expansion, deepest = self.position, self._expansion, self._deepest
        self._deepest = self._depth
        value = parse()
        depth, added = self._deepest - self._depth, self._expansion - expansion
        if depth > MAX_NESTING or added > MAX_ALIAS_EXPANSION:
            message = f"{name} nests other aliases too deeply, or too many of them"
            raise self.error(message, at=start)
        self._aliases[name] = _Alias(value, depth, self.position - start + added)
        self._expansion, self._deepest = expansion, deepest

    def _use_alias(self, name: str, start: int) -> Any:
        if (alias := self._aliases.get(name)) is None:
            raise self.error(f"the alias {name} is not defined", at=start)
        self._expansion += alias.length
        self._deepest = max(self._deepest, self._depth - 1 + alias.depth)
        return alias.value

    def dialect_item(self, parsers: Hook[Any], opaque: Callable[[str], Any]) -> Any:
        """A type or attribute spelled `!alias`, `!dialect.mnemonic...` or `!dialect<...>`."""
        start = self.position
        match = self.expect_pattern(_PREFIXED, "a name after the sigil")
        prefix, mnemonic = match.groups()
        has_body = self.text.startswith("<", match.end())
        if mnemonic is None and not has_body:
            return self._use_alias(match[0], start)
        dialect, body_start = find_dialect(prefix), self.position
        wrapped = mnemonic is None and self.accept("<")
        if parse := parsers.get(f"{prefix}.{mnemonic or self.peek_identifier()}"):
            if wrapped:
                self.identifier()
            parsed = parse(self)
            if wrapped:
                self.expect(">")
            return parsed
        if dialect is None and not self.allow_unregistered:
            note = "pass -allow-unregistered-dialect to keep it as it is"
            raise self.error(f"the dialect of {match[0]} is unknown", note, at=start)
        if dialect is not None and not dialect.opaque_parameters:
            raise self.error(f"the {prefix} dialect does not define {match[0]}", at=start)
        self.seek(body_start)
        return opaque(match[0] + (self.skip_angle_brackets() if has_body else ""))
