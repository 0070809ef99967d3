"""Making and reading `tfg.func`, and what a region remembers of the function that it was."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from tfbridge.dialects.func.signatures import Attributes, argument_attributes
from tfbridge.dialects.tfg.ops import ARGUMENT_NAME, FUNC
from tfbridge.ir import (
    Attribute,
    DialectAttribute,
    FunctionType,
    Location,
    Operation,
    Parser,
    Region,
    Type,
    Value,
    attribute_parser,
    lookup_symbol,
    spell_attribute,
)

LIFTED_GRAPH = "_mlir_lifted_graph"
OUTLINED = "tfg.regenerate_output_shapes"
"""On the arguments and results of a function that was made from a region."""
OTHER_GRADIENTS, REGISTERED_GRADIENTS = "tfg.gradients", "tfg.registered_gradients"
"""On a module: pairs of an op type that is no function of it, and a gradient."""
IN_SIGNATURE = ("sym_visibility", "function_type", "arg_attrs", "res_attrs", "generic")


@dataclass(frozen=True)
class RegionAttr(DialectAttribute):
    """The attributes of a function, of its data arguments and of its results."""

    attributes: Attributes = field(default_factory=dict, hash=False)
    arguments: tuple[Attributes, ...] = field(default=(), hash=False)
    results: tuple[Attributes, ...] = field(default=(), hash=False)

    @property
    def function_name(self) -> str | None:
        name = self.attributes.get("sym_name")
        return name if isinstance(name, str) else None

    def members(self) -> Iterable[Attribute]:
        return dict(self.attributes), self.arguments, self.results

    def with_members(self, members: Iterable[Attribute]) -> RegionAttr:
        return RegionAttr(*members)

    def __str__(self) -> str:
        return f"#tfg.region_attrs<{' '.join(map(spell_attribute, self.members()))}>"


@attribute_parser("tfg.region_attrs")
def _parse_region_attributes(p: Parser) -> RegionAttr:
    p.expect("<")
    attributes = p.dictionary()
    arguments, results = (tuple(p.delimited("[", p.dictionary, "]")) for _ in range(2))
    p.expect(">")
    return RegionAttr(attributes, arguments, results)


def new_function(
    attributes: Attributes,
    body: Region,
    arguments: Iterable[Attributes],
    results: Sequence[tuple[Type, Attributes]],
    location: Location,
) -> Operation:
    """`arguments` has the attributes of the data arguments only."""
    signature = {
        "function_type": FunctionType(
            tuple(body.entry.argument_types), tuple(type for type, _ in results)
        ),
        "arg_attrs": tuple(each for given in arguments for each in (given, {})),
        "res_attrs": tuple(given for _, given in results),
    }
    return Operation(FUNC, (), (), {**attributes, **signature}, [body], location=location)


def find_function(origin: Operation, name: str | None) -> Operation | None:
    found = lookup_symbol(origin, name) if name else None
    return found if found is not None and found.name == FUNC else None


def argument_name(function: Operation, argument: Value) -> str | None:
    """A control has the name of its data."""
    name = argument_attributes(function)[argument.index // 2 * 2].get(ARGUMENT_NAME)
    return name if isinstance(name, str) else None
