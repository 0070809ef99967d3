"""Checks each op against its row of the op table. An op's own verifier may rely on this one.

Of an op that TensorFlow's MLIR dialect does not declare, only the element types are checked.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

from tfbridge import ir
from tfbridge.dialects.tf.arguments import group
from tfbridge.dialects.tf.attributes import ShapeAttr
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import broadcast
from tfbridge.dialects.tf.element_types import verify_element_types
from tfbridge.dialects.tf.op_defs import AttrDef, OpDef, op_def
from tfbridge.dialects.tf.types import compatible, is_reference, is_tf_element, plain_element
from tfbridge.errors import plural
from tfbridge.ir import Attribute, Operation, TensorType, Type, spell_attribute, verifier
from tfbridge.ir.types import shapes_compatible

_Kind = tuple[str, Callable[[Attribute], bool]]


def _instance_of(*classes: type) -> Callable[[Attribute], bool]:
    return lambda value: isinstance(value, classes)


def _is_i64(value: Attribute) -> bool:
    is_integer = isinstance(value, int) and not isinstance(value, bool)
    return is_integer and getattr(value, "type", ir.i64) is ir.i64


def _is_f32(value: Attribute) -> bool:
    return isinstance(value, float) and getattr(value, "type", ir.f32) is ir.f32


def _is_list(value: Attribute) -> bool:
    return isinstance(value, (tuple, list)) and not isinstance(value, ir.DenseArray)


_BY_REGISTRY_KIND: dict[str, _Kind] = {
    "int": ("an i64", _is_i64),
    "float": ("an f32", _is_f32),
    "bool": ("true or false", _instance_of(bool)),
    "string": ("a string", _instance_of(str)),
    "type": ("a type", _instance_of(Type)),
    "shape": ("a #tf_type.shape", _instance_of(ShapeAttr)),
}
_BY_CLASS: dict[str, _Kind] = {
    "ArrayAttr": ("a list", _is_list),
    "BoolAttr": _BY_REGISTRY_KIND["bool"],
    "ElementsAttr": ("a tensor", _instance_of(ir.DenseElements, ir.DialectAttribute)),
    "FlatSymbolRefAttr": ("a symbol such as @f", _instance_of(ir.SymbolRef)),
    "FloatAttr": _BY_REGISTRY_KIND["float"],
    "IntegerAttr": ("an integer", _instance_of(int)),
    "StringAttr": _BY_REGISTRY_KIND["string"],
    "SymbolRefAttr": ("a symbol such as @f", _instance_of(ir.SymbolRef)),
    "TypeAttr": _BY_REGISTRY_KIND["type"],
}
_TAKES_ANY_TYPE = frozenset({"Yield"})
# The registry gives these no default, yet the MLIR dialect does without them.
_OPTIONAL_PREFIXES = ("quantization_config_", "shape_inference_graph")


@dataclass
class _Property:
    """What one stored attribute of an op must satisfy."""

    name: str
    required: bool = False
    kind: _Kind | None = None
    item_kind: _Kind | None = None
    allowed: Sequence[Attribute] | None = None
    minimum: int | None = None

    def fault(self, value: Attribute) -> str | None:
        """What the value would have to be, if it is not."""
        if self.kind and not self.kind[1](value):
            return self.kind[0]
        if isinstance(value, (tuple, list)):
            if self.item_kind and not all(map(self.item_kind[1], value)):
                return f"a list in which each item is {self.item_kind[0]}"
            if self.minimum and len(value) < self.minimum:
                return f"a list of at least {plural(self.minimum, 'item')}"
        elif self.minimum is not None and value < self.minimum:
            return f"at least {self.minimum}"
        elif self.allowed and value not in self.allowed:
            return f"one of {', '.join(map(spell_attribute, self.allowed))}"
        return None


def _property(name: str, stored_as: str, registered: AttrDef | None) -> _Property:
    kind = _BY_CLASS.get(stored_as)
    if registered is None:
        return _Property(name, kind=kind)
    if (stored_as, registered.kind) in (("IntegerAttr", "int"), ("Attribute", "shape")):
        kind = _BY_REGISTRY_KIND[registered.kind]
    return _Property(
        name,
        not registered.has_default and not name.startswith(_OPTIONAL_PREFIXES),
        kind,
        _BY_REGISTRY_KIND.get(registered.kind.removeprefix("list(").removesuffix(")")),
        registered.allowed if registered.kind == "string" else None,
        registered.minimum if stored_as in ("IntegerAttr", "ArrayAttr") else None,
    )


@dataclass
class _Rules:
    """What the verifier checks of one op type."""

    definition: OpDef
    properties: list[_Property]
    accepted: set[tuple[object, ...]] = field(default_factory=set)
    """The signatures that have passed. A graph has few, however many ops it has."""


@cache
def _rules(name: str) -> _Rules | None:
    definition = op_def(name)
    if definition is None:
        return None
    stored = definition.declaration.properties.items() if definition.declaration else ()
    return _Rules(definition, [_property(key, c, definition.attrs.get(key)) for key, c in stored])


@verifier("tf.*")
def _verify_declaration(op: Operation) -> None:
    if (rules := _rules(op.name)) is None:
        return
    attributes = op.attributes
    for each in rules.properties:
        if (value := attributes.get(each.name)) is None:
            if each.required:
                raise op.error(f"lacks the attribute '{each.name}'")
        elif wanted := each.fault(value):
            shown = spell_attribute(value)[:80]
            raise op.error(f"needs the attribute '{each.name}' to be {wanted}, not {shown}")
    signature = (
        *[value.type for value in op.operands],
        _segments(op, "operand"),
        *[value.type for value in op.results],
        _segments(op, "result"),
    )
    if signature not in rules.accepted:
        if rules.definition.declaration:
            _verify_signature(op, rules.definition)
        verify_element_types(op, rules.definition)
        rules.accepted.add(signature)


def _segments(op: Operation, noun: str) -> tuple[int, ...] | None:
    sizes = op.attributes.get(f"{noun}SegmentSizes")
    if sizes is None or (isinstance(sizes, tuple) and all(isinstance(n, int) for n in sizes)):
        return sizes
    raise op.error(f"needs the attribute '{noun}SegmentSizes' to be an array of i32")


def _verify_signature(op: Operation, definition: OpDef) -> None:
    declaration = definition.declaration
    assert declaration is not None
    for noun, declared, registered, types in (
        ("operand", declaration.inputs, definition.inputs, op.operand_types),
        ("result", declaration.outputs, definition.outputs, op.result_types),
    ):
        agree = [each.is_list for each in declared] == [each.is_list for each in registered]
        arguments = registered if agree else declared
        for argument, entry in zip(arguments, group(op, arguments, types, noun), strict=True):
            for type in entry if argument.is_list else [entry]:
                if not _is_tf_tensor(type) and definition.name not in _TAKES_ANY_TYPE:
                    raise op.error(
                        f"needs the {noun} '{argument.name}' to be "
                        f"a tensor of one of TensorFlow's data types, not {type}"
                    )
    for trait, check in _TRAIT_CHECKS.items():
        if trait in declaration.traits:
            check(op)


def _is_tf_tensor(type: Type) -> bool:
    return isinstance(type, TensorType) and is_tf_element(type.element)


def _require_alike(noun: str, alike: Callable[[Type, Type], bool]) -> Callable[[Operation], None]:
    def check(op: Operation) -> None:
        types = list(dict.fromkeys([*op.operand_types, *op.result_types]))
        for number, first in enumerate(types):
            for second in types[:number]:
                if not alike(first, second):
                    raise op.error(
                        f"needs one {noun} for its operands and results, "
                        f"but has {second} and {first}"
                    )

    return check


def verify_broadcast(op: Operation) -> None:
    ranked = [type.shape for type in op.operand_types if type.shape is not None]
    try:
        shape = broadcast(*ranked) or ()
    except Invalid as invalid:
        raise op.error(str(invalid)) from None
    for type in op.result_types if shape else ():
        # An operand of unknown rank may add leading dimensions.
        if type.shape is not None and not shapes_compatible(shape, type.shape[-len(shape) :]):
            raise op.error(f"broadcasts to {type.with_shape(shape)}, but has the result {type}")


def _verify_passes_through(op: Operation) -> None:
    _same_type(op)
    for operand, result in zip(op.operand_types, op.result_types, strict=True):
        if is_reference(result) and not is_reference(operand):
            raise op.error(f"cannot make the reference {result} from the plain {operand}")


_same_type = _require_alike("type", compatible)
_same_element = _require_alike("element type", lambda a, b: plain_element(a) is plain_element(b))
_TRAIT_CHECKS = {
    "ResultsBroadcastableShape": verify_broadcast,
    "SameOperandsAndResultTypeResolveRef": _same_type,
    "OperandsSameAsResultsTypeOrRef": _verify_passes_through,
    "SameOperandsAndResultElementType": _same_element,
    "SameOperandsAndResultElementTypeResolveRef": _same_element,
    "SameOperandsAndResultShape": _require_alike(
        "shape", lambda a, b: shapes_compatible(a.shape, b.shape)
    ),
}
