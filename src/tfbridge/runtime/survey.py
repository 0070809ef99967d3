"""What a model is made of, and whether all of it compiles."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from tfbridge.errors import Error
from tfbridge.formats.stored_model import StoredSignature, TensorInfo
from tfbridge.ir import Operation, Type
from tfbridge.legalize.services import can_lower
from tfbridge.runtime.compiler import flatten, main_of
from tfbridge.runtime.inputs import spell_dtype
from tfbridge.runtime.sources import Source, import_function

# Passes turn these into plain tensor ops once shapes are known.
_CONTAINERS = ("tf.TensorList", "tf.EmptyTensorList", "tf.TensorArray", "tf.Stack")


def survey(source: Source) -> dict[str, Any]:
    """A graph with no signatures is taken whole, from its placeholders to its unused results."""
    signatures = source.signatures or {"": source.whole_graph()}
    return {
        "kind": source.kind,
        "signatures": {name: _signature(source, each) for name, each in signatures.items()},
        "variables": {name: _type(each.type) for name, each in source.variables.items()},
    }


def _type(type: Type) -> dict[str, Any]:
    shape = None if type.shape is None else list(type.shape)
    return {"dtype": spell_dtype(type.dtype), "shape": shape}


def _tensors(infos: Mapping[str, TensorInfo]) -> dict[str, Any]:
    return {name: {"tensor": info.tensor, **_type(info.type)} for name, info in infos.items()}


def _signature(source: Source, signature: StoredSignature) -> dict[str, Any]:
    facts = {"inputs": _tensors(signature.inputs), "outputs": _tensors(signature.outputs)}
    feeds, fetches = (
        [i.tensor for i in side.values()] for side in (signature.inputs, signature.outputs)
    )
    counts, unsupported, problem = Counter[str](), {}, None
    try:
        module = import_function(source, feeds, fetches, signature.targets)
        counts.update(
            op.name.removeprefix("tf.") for op in module.walk() if op.spec.dialect == "tf"
        )
        unsupported = _unsupported(main_of(flatten(module).module))
    except Error as error:
        problem = str(error)
    return facts | {"ops": dict(counts.most_common()), "unsupported": unsupported, "error": problem}


def _unsupported(main: Operation) -> dict[str, list[str]]:
    """The nodes of each op type that XLA cannot compile."""
    found: dict[str, list[str]] = defaultdict(list)
    for op in main.walk():
        if op.spec.terminator or op.spec.constant or op.name.startswith(_CONTAINERS):
            continue
        types = (*op.operand_types, *op.result_types)
        on_strings = op.name != "tf.Assert" and any(
            t.element.text.endswith("string") for t in types
        )
        if op.spec.dialect == "tf" and (on_strings or not can_lower(op.name)):
            found[op.name.removeprefix("tf.")].append(op.location.describe())
    return dict(found)
