"""What the op table says about each op.

`op_table.tsv` is written by `scripts/make_op_table.py`. Besides the registry it has the ops that
are retired or exist only in MLIR. A line is parsed when its op first comes up.
In the same form, `text_ops.tsv` has the ops of TensorFlow Text, and `own_ops.tsv` the few that only
our own passes create.
"""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from tfbridge.dialects.tf.types import resource
from tfbridge.ir import Attribute, Parser, Type

_ARGUMENT = re.compile(r"(\w+):(?:(\w+)\*)?(&?)(.+)")


@cache
def _parse(text: str) -> Attribute:
    return Parser(text).attribute()


class ArgDef(NamedTuple):
    """One named operand or result, or a list of them."""

    name: str
    is_list: bool = False
    element: Type | None = None
    """Its element type, if that is fixed."""
    type_attr: str = ""
    """Otherwise the attribute that holds its element type, or a list of them."""
    number_attr: str = ""
    """The attribute that holds the length of a list of one type."""
    is_ref: bool = False

    @property
    def is_state(self) -> bool:
        """Whether it is always a reference or a resource."""
        return self.is_ref or self.element is resource


@dataclass(frozen=True)
class AttrDef:
    """The definition of one attribute of an op: its kind, default and limits."""

    name: str
    kind: str
    """`int`, `list(type)`, `func`, ..."""
    _row: Mapping[str, Any]

    @property
    def has_default(self) -> bool:
        return "default" in self._row

    @property
    def default(self) -> Attribute | None:
        return _parse(self._row["default"]) if self._row.get("default") else None

    @property
    def allowed(self) -> tuple[Attribute, ...] | None:
        return _parse(self._row["allowed"]) if "allowed" in self._row else None

    @property
    def minimum(self) -> int | None:
        return self._row.get("minimum")


class Declaration(NamedTuple):
    """How TensorFlow's MLIR dialect declares an op. It leaves out over half of the registry."""

    inputs: tuple[ArgDef, ...]
    outputs: tuple[ArgDef, ...]
    properties: Mapping[str, str]
    """The attributes that the op stores, each with its class, such as `BoolAttr`."""
    derived: frozenset[str]
    """The attributes that follow from the types, and are not stored."""
    traits: frozenset[str]
    regions: int | None


@dataclass(frozen=True)
class OpDef:
    """The definition of an op type: its operands, results and attributes."""

    name: str
    """With no `tf.` before it."""
    inputs: tuple[ArgDef, ...]
    outputs: tuple[ArgDef, ...]
    attrs: Mapping[str, AttrDef]
    stateful: bool
    in_registry: bool
    """False for ops that exist only in MLIR."""
    declaration: Declaration | None

    def has_trait(self, trait: str) -> bool:
        return self.declaration is not None and trait in self.declaration.traits

    @cached_property
    def takes_functions(self) -> bool:
        return any("func" in each.kind for each in self.attrs.values())

    @cached_property
    def structural_attrs(self) -> frozenset[str]:
        """The attributes that only give the number and the types of operands and results."""
        arguments = (*self.inputs, *self.outputs)
        return frozenset(name for a in arguments for name in (a.type_attr, a.number_attr) if name)


@cache
def _table(name: str) -> dict[str, str]:
    lines = Path(__file__).with_name(name).read_text("utf-8").splitlines()
    return dict(line.split("\t", 1) for line in lines)


@cache
def _rows() -> dict[str, str]:
    return _table("op_table.tsv") | _table("text_ops.tsv") | _table("own_ops.tsv")


def text_op_names() -> list[str]:
    return list(_table("text_ops.tsv"))


def op_names() -> list[str]:
    return list(_rows())


@cache
def op_def(name: str) -> OpDef | None:
    """For `AddV2` or `tf.AddV2`; None if the op is unknown."""
    if name.startswith("tf."):
        return op_def(name.removeprefix("tf."))
    if name not in _rows():
        return None
    row = json.loads(_rows()[name])
    declaration = _declaration(row["mlir"]) if "mlir" in row else None
    attrs = {key: AttrDef(key, each["kind"], each) for key, each in row.get("attrs", {}).items()}
    if declaration and "in" not in row:
        inputs, outputs = declaration.inputs, declaration.outputs
    else:
        inputs, outputs = (_arguments(row[side], attrs) for side in ("in", "out"))
    return OpDef(name, inputs, outputs, attrs, "stateful" in row, "in" in row, declaration)


def _arguments(text: str, attrs: Mapping[str, AttrDef]) -> tuple[ArgDef, ...]:
    parsed = []
    for name, count, ref, element in _ARGUMENT.findall(text.replace(" ", "\n")):
        if element in attrs:
            is_list = bool(count) or attrs[element].kind == "list(type)"
            parsed.append(ArgDef(name, is_list, None, element, count, bool(ref)))
        else:
            parsed.append(ArgDef(name, bool(count), _parse(element), "", count, bool(ref)))
    return tuple(parsed)


def _declaration(row: Mapping[str, Any]) -> Declaration:
    inputs, outputs = (
        tuple(ArgDef(name.removesuffix("*"), name.endswith("*")) for name in row[side].split())
        for side in ("in", "out")
    )
    derived, traits = frozenset(row["derived"]), frozenset(row["traits"])
    return Declaration(inputs, outputs, row["properties"], derived, traits, row["regions"])


def has_trait(name: str, trait: str) -> bool:
    """False for an op that is not known."""
    definition = op_def(name)
    return definition is not None and definition.has_trait(trait)
