"""The op type and attributes of the node that stands for an op."""

import re
from collections.abc import Mapping

from tfbridge.dialects import tf, tf_executor
from tfbridge.dialects.tf import FuncAttr, ShapeAttr, types
from tfbridge.dialects.tf.op_defs import OpDef
from tfbridge.dialects.tf.types import plain_element
from tfbridge.errors import Error
from tfbridge.formats.attr_values import write_attribute
from tfbridge.formats.importing.node_ops import FLOW_OPS, FUNCTIONAL_OPS
from tfbridge.formats.protos import Message
from tfbridge.ir import (
    Attribute,
    CallSiteLoc,
    FusedLoc,
    NameLoc,
    Operation,
    SymbolRef,
    TensorType,
    Type,
)
from tfbridge.ir.symbols import map_references

Attributes = dict[str, Attribute]

_ILLEGAL = re.compile(r"^[/-]|[^A-Za-z0-9._/-]")
_FLOW_TYPES = {name: op_type for op_type, name in FLOW_OPS.items()}
# These say in MLIR what a NodeDef says in some other way.
_MLIR_ONLY = frozenset(
    {"name", "device", "operandSegmentSizes", "resultSegmentSizes", "arg_attrs", "res_attrs"}
)


def legal_name(name: str) -> str:
    return _ILLEGAL.sub(".", name)


def name_from_location(op: Operation) -> str:
    names, pending = [], [op.location]
    while pending:
        match pending.pop():
            case NameLoc(name) if not (name := name.partition("@")[0]).endswith(":"):
                names.append(name)
            case CallSiteLoc(callee):
                pending.append(callee)
            case FusedLoc(parts):
                pending += reversed(parts)
    return legal_name(";".join(filter(None, names)) or op.name)


def describe(op: Operation, renamed: Mapping[str, str]) -> tuple[str, Attributes]:
    """`renamed` gives the library's names for those functions that change theirs."""
    attributes = {
        name.removeprefix("tf."): value
        for name, value in op.attributes.items()
        if name not in _MLIR_ONLY
    }
    if renamed:
        attributes = map_references(attributes, lambda f: SymbolRef(renamed.get(f.name, f.name)))
    if op.name == "tf.LegacyCall":
        op_type = attributes.pop("f").name
    elif op.spec.dialect == "tf_executor":
        op_type = _describe_flow(op, attributes)
    elif op.spec.dialect == "tf" and not op.regions:
        op_type = _describe_tf(op, attributes)
    else:
        raise op.error("has no form in a GraphDef", "run -tf-dialect-to-executor-v2 to lower it")
    if definition := tf.op_def(op_type):
        _add_defaults(definition, attributes)
    if shapes := [ShapeAttr(t.shape) for t in op.result_types if isinstance(t, TensorType)]:
        attributes.setdefault("_output_shapes", tuple(shapes))
    return op_type, _with_function_attributes(attributes)


def _describe_flow(op: Operation, attributes: Attributes) -> str:
    op_type = _FLOW_TYPES.get(op.name, op.name.removeprefix("tf_executor."))
    data = [value for value in op.operands if isinstance(value.type, TensorType)]
    if op.name == tf_executor.MERGE:
        attributes["N"] = len(data)
    if op.name in _FLOW_TYPES or op.name == tf_executor.SWITCH_N:
        carried = (op.results[0] if op.results else data[0]).type
        attributes["T"] = plain_element(carried)
        if op.name in _FLOW_TYPES and types.is_reference(carried):
            return f"Ref{op_type}"
    return op_type


def _describe_tf(op: Operation, attributes: Attributes) -> str:
    op_type = op.name.removeprefix("tf.")
    if definition := tf.op_def(op_type):
        derived = definition.declaration.derived if definition.declaration else frozenset()
        for name in definition.structural_attrs:
            is_implied = name in derived or name not in attributes
            if is_implied and (value := tf.attribute(op, name)) is not None:
                attributes[name] = value
        for name in derived.intersection(definition.attrs) - definition.structural_attrs:
            attributes[name] = _derive(op, definition.attrs[name].kind)
    if op_type in FUNCTIONAL_OPS:
        attributes.pop("shape_invariant", None)
        if attributes.pop("is_stateless", False):
            return f"Stateless{op_type}"
    return op_type


def _derive(op: Operation, kind: str) -> Attribute:
    """An attribute that states the shapes of the results, or what a handle holds."""
    if kind == "list(shape)":
        return tuple(ShapeAttr(type.shape) for type in op.result_types)
    type: Type | None = op.results[0].type
    if op.name != "tf.PlaceholderWithDefault":
        type = types.subtype(op.results[0].type)
    if type is None:
        raise op.error("needs a result type that says what the handle holds")
    return ShapeAttr(type.shape) if kind == "shape" else plain_element(type)


def _add_defaults(definition: OpDef, attributes: Attributes) -> None:
    for name, declared in definition.attrs.items():
        if declared.default is not None:
            attributes.setdefault(name, declared.default)
        elif declared.kind == "func":  # MLIR leaves out a function that a NodeDef leaves empty.
            attributes.setdefault(name, SymbolRef(""))


def _with_function_attributes(attributes: Attributes) -> Attributes:
    """`f.key` is an attribute of the function `f`."""
    for name in [name for name in attributes if "." in name]:
        outer, _, inner = name.partition(".")
        if isinstance(function := attributes.get(outer), SymbolRef):
            function = FuncAttr(function)
        if isinstance(function, FuncAttr):
            inside = {**function.attributes, inner: attributes.pop(name)}
            attributes[outer] = FuncAttr(function.symbol, inside)
    return attributes


def write_attributes(op: Operation, values: Message, attributes: Attributes) -> None:
    """Fills a map of AttrValues. Faults are laid at `op`."""
    for name, attribute in attributes.items():
        try:
            write_attribute(values[name], attribute)
        except (Error, ValueError) as error:
            raise op.error(f"cannot export its attribute '{name}': {error}") from None
