"""The ops of the `tf_saved_model` dialect and their rules."""

from tfbridge.dialects.func import FUNC
from tfbridge.dialects.tf_saved_model.structure import (
    ASSET,
    GLOBAL_TENSOR,
    SESSION_INITIALIZER,
    does_nothing,
    exported_names,
    is_mutable,
)
from tfbridge.errors import plural
from tfbridge.ir import (
    Dialect,
    Operation,
    Rewrite,
    Rewriter,
    SymbolRef,
    TensorType,
    canonicalizer,
    lookup_symbol,
    verifier,
)
from tfbridge.ir.types import shapes_compatible

dialect = Dialect("tf_saved_model")
for _mnemonic, _properties in (
    ("asset", "filename sym_name sym_visibility"),
    ("global_tensor", "is_mutable sym_name sym_visibility type value"),
    ("session_initializer", "initializers"),
):
    dialect.declare(_mnemonic, operands=0, results=0, properties=_properties)


@verifier(ASSET, GLOBAL_TENSOR)
def _verify_names(op: Operation) -> None:
    for name in ("sym_name", "filename") if op.name == ASSET else ("sym_name",):
        op.required(name, str)


@verifier(GLOBAL_TENSOR)
def _verify_global_tensor(op: Operation) -> None:
    type = op.required("type", TensorType)
    if "value" in op.attributes:
        held = getattr(op.attributes["value"], "type", None)
        if not isinstance(held, TensorType):
            raise op.error("needs a constant tensor as its attribute value")
        if not shapes_compatible(type.shape, held.shape):
            raise op.error(f"has the type {type}, which its value of {held} does not fit")
    if not is_mutable(op) and not type.is_static:
        raise op.error(f"is immutable, so it needs a static shape, which {type} lacks")


@verifier(SESSION_INITIALIZER)
def _verify_session_initializer(op: Operation) -> None:
    references = op.attributes.get("initializers")
    if not isinstance(references, tuple) or not all(isinstance(r, SymbolRef) for r in references):
        raise op.error("needs a list of symbols as its attribute initializers")
    for reference in references:
        function = lookup_symbol(op, reference)
        if function is None or function.name != FUNC:
            raise op.error(f"lists @{reference.name}, but no function has that name")
        if getattr(function.attributes.get("function_type"), "results", ()):
            raise op.error(f"lists @{reference.name}, but an initializer may not have results")
        names = exported_names(function)
        if isinstance(names, tuple) and len(names) != 1:
            count = plural(len(names), "exported name")
            raise op.error(f"lists @{reference.name}, which has {count} instead of one")


@canonicalizer(SESSION_INITIALIZER)
def _drop_idle_initializers(op: Operation, b: Rewriter) -> Rewrite:
    references = op.attributes["initializers"]
    idle = {r: f for r in references if (f := lookup_symbol(op, r)) and does_nothing(f)}
    if references and not idle:
        return None
    for function in idle.values():
        function.erase()
    op.attributes["initializers"] = tuple(each for each in references if each not in idle)
    return True if op.attributes["initializers"] else ()
