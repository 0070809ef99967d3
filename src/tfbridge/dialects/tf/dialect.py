"""The `tf` dialect: specs made from the op table, and what all its ops share."""

from typing import NoReturn

from tfbridge.dialects.tf.arguments import list_lengths
from tfbridge.dialects.tf.op_defs import OpDef, op_def
from tfbridge.ir import (
    Attribute,
    Builder,
    DenseElements,
    Dialect,
    Operation,
    OpSpec,
    Parser,
    TensorType,
    Type,
    Value,
    attribute_parser,
    constant_builder,
    result_names,
    type_parser,
)

# The few defaults that TensorFlow's dialect writes out; it leaves all others implied.
_WRITTEN_DEFAULTS = {
    "tf.StringFormat": {"placeholder": "%s", "strtemplate": "%s"},
    "tf.VarHandleOp": {"container": "", "shared_name": ""},
    "tf.XlaHostCompute": {"recv_key": "", "send_key": ""},
    "tf.XlaSharding": {"sharding": ""},
}


def _is_pure(definition: OpDef) -> bool:
    if definition.name in ("LegacyCall", "PartitionedCall"):
        return False  # It depends on the callee; see `ops/effects.py`.
    if definition.declaration:
        return definition.has_trait("Pure")
    touches_state = any(each.is_state for each in (*definition.inputs, *definition.outputs))
    has_effects = definition.stateful or touches_state or definition.takes_functions
    return bool(definition.outputs) and not has_effects


def _look_up(name: str) -> OpSpec | None:
    if (definition := op_def(name)) is None:
        return None
    declaration = definition.declaration
    return OpSpec(
        name,
        regions=declaration.regions if declaration else None,
        properties=frozenset(declaration.properties if declaration else ()),
        defaults=tuple(_WRITTEN_DEFAULTS.get(name, {}).items()),
        pure=_is_pure(definition),
        constant=name == "tf.Const",
        commutative=definition.has_trait("IsCommutative"),
        terminator=definition.has_trait("IsTerminator"),
        single_block=declaration is not None,
    )


dialect = Dialect("tf", allows_unknown_ops=True, look_up=_look_up)


@result_names("tf.*")
def _name_results(op: Operation) -> dict[int, str]:
    if op.name == "tf.Const":
        return {0: "cst"}
    definition = op_def(op.name)
    if not definition or not definition.declaration or not definition.has_trait("NamesResults"):
        return {}
    names, start = {}, 0
    outputs = definition.declaration.outputs
    for output, length in zip(outputs, list_lengths(op, outputs, "result"), strict=True):
        if length:
            names[start] = output.name
        start += length
    return names


@constant_builder("tf.*")
def _build_constant(b: Builder, value: Attribute, type: Type) -> Value | None:
    if isinstance(value, DenseElements) and isinstance(type, TensorType):
        return b.value("tf.Const", (), type, value=value)
    return None


@type_parser("tf.*")
@attribute_parser("tf.*")
def _reject_old_prefix(p: Parser) -> NoReturn:
    raise p.error(
        "the prefix of TensorFlow's types and attributes is tf_type, not tf",
        "this looks like an old dump: write !tf_type.string, #tf_type.shape and so on",
    )
