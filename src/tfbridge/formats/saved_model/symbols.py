"""What both forms of import put in their module."""

from collections.abc import Collection, Sequence

from tfbridge.dialects import tf_saved_model
from tfbridge.errors import InvalidInput, did_you_mean
from tfbridge.formats.importing import Importer, ImportOptions
from tfbridge.formats.importing.node_ops import printable_constant
from tfbridge.formats.stored_model import StoredModel
from tfbridge.ir import UNIT, Attribute, DenseElements, Operation, SymbolRef, symbol_name


def start_module(model: StoredModel) -> Importer:
    options = ImportOptions(name_resources=True, record_original_names=True)
    importer = model.session.importer(options)
    importer.module.attributes[tf_saved_model.SEMANTICS] = UNIT
    return importer


def add_symbol(importer: Importer, kind: str, name: str, **attributes: Attribute) -> Operation:
    """A global tensor or an asset. `finish_module` moves it ahead of the functions."""
    if isinstance(value := attributes.get("value"), DenseElements):
        attributes["value"] = printable_constant(value)
    attributes["sym_name"] = importer.names.take(name, "_")
    return importer.module.body.append(Operation(kind, attributes=attributes))


def finish_module(importer: Importer) -> Operation:
    body = importer.finish().body
    for op in reversed([op for op in body if op.spec.dialect == "tf_saved_model"]):
        if op is not body.first:
            body.insert(op, body.first)
    return importer.module


def binding(symbol: Operation) -> dict[str, Attribute]:
    """The attributes of an argument that stands for it."""
    return {tf_saved_model.BOUND_INPUT: SymbolRef(symbol_name(symbol))}


def check_exported_names(wanted: Sequence[str], known: Collection[str]) -> None:
    for name in wanted:
        if name not in known:
            hint = did_you_mean(name, known) or f"; it has {', '.join(sorted(known)[:20])}"
            raise InvalidInput(f"the model exports nothing named '{name}'{hint}")
