"""What a MetaGraph says about calling it: signatures, initializers and assets."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import PureWindowsPath
from typing import NamedTuple

from tfbridge.dialects.tf import types
from tfbridge.errors import Error, Unsupported
from tfbridge.formats import protos, tensors
from tfbridge.formats.importing import Session
from tfbridge.formats.importing.topology import parse_edge
from tfbridge.formats.protos import Message
from tfbridge.ir import Array, TensorType

INIT_SIGNATURE = "__saved_model_init_op"
_TRAIN_SIGNATURE = "__saved_model_train_op"
_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")
RAGGED, SPARSE = "ragged", "sparse"
SPARSE_PARTS = ("indices", "values", "dense_shape")
_SPARSE_SPEC, _RAGGED_SPEC = 1, 3


class TensorInfo(NamedTuple):
    """An input or output of a signature: the name of a tensor, and its type."""

    tensor: str
    type: TensorType


class StoredComposite(NamedTuple):
    """A ragged or sparse input or output of a signature, and the flat names of its arrays."""

    kind: str
    parts: tuple[str, ...]


@dataclass(frozen=True)
class StoredSignature:
    """The inputs and outputs of a signature in a SavedModel.

    A sparse tensor `x` comes as `x.indices`, `x.values` and `x.dense_shape`, and any other
    composite as `x.0`, `x.1` and so on.
    """

    inputs: dict[str, TensorInfo]
    outputs: dict[str, TensorInfo]
    targets: list[str] = field(default_factory=list)
    defaults: dict[str, Array] = field(default_factory=dict)
    composite_inputs: dict[str, StoredComposite] = field(default_factory=dict)
    composite_outputs: dict[str, StoredComposite] = field(default_factory=dict)


def read_signatures(meta_graph: Message, session: Session) -> dict[str, StoredSignature]:
    signatures = {}
    for name in sorted(set(meta_graph.signature_def) - {INIT_SIGNATURE}):
        try:
            signatures[name] = _read_signature(name, meta_graph.signature_def[name], session)
        except Error as error:
            raise Unsupported(f"in the signature '{name}', {error}") from None
    return signatures


def write_tensor_infos(proto: Message, signature: StoredSignature) -> None:
    """Fills the inputs and outputs of a SignatureDef."""
    for side, infos in ((proto.inputs, signature.inputs), (proto.outputs, signature.outputs)):
        for key, info in infos.items():
            side[key].name, side[key].dtype = info.tensor, types.enum_from_type(info.type.element)
            tensors.write_shape(side[key].tensor_shape, info.type.shape)


def _read_signature(name: str, proto: Message, session: Session) -> StoredSignature:
    def flattened(infos: Mapping[str, Message]) -> dict[str, TensorInfo]:
        return dict(pair for key in sorted(infos) for pair in _flatten(key, infos[key], session))

    # An output that is an op and not a tensor has no type.
    ops = {
        key: info.name
        for key, info in sorted(proto.outputs.items())
        if info.name and (name == _TRAIN_SIGNATURE or (not info.dtype and ":" not in info.name))
    }
    outputs = {key: info for key, info in proto.outputs.items() if key not in ops}
    defaults = {key: tensors.to_array(value) for key, value in proto.defaults.items()}
    targets = [parse_edge(each)[0] for each in ops.values()]
    composites = (
        {
            key: StoredComposite(kind, tuple(flattened({key: info})))
            for key, info in sorted(side.items())
            if (kind := _composite_kind(info))
        }
        for side in (proto.inputs, outputs)
    )
    inputs = flattened(proto.inputs)
    return StoredSignature(inputs, flattened(outputs), targets, defaults, *composites)


def _composite_kind(info: Message) -> str | None:
    parts, spec = info.composite_tensor.components, info.composite_tensor.type_spec.type_spec_class
    if not all(each.name for each in parts):
        return None
    if info.HasField("coo_sparse") or (spec == _SPARSE_SPEC and len(parts) == len(SPARSE_PARTS)):
        return SPARSE
    return RAGGED if spec == _RAGGED_SPEC and len(parts) > 1 else None


def _flatten(key: str, info: Message, session: Session) -> Iterator[tuple[str, TensorInfo]]:
    if info.HasField("coo_sparse"):
        for part in SPARSE_PARTS:
            tensor = getattr(info.coo_sparse, f"{part}_tensor_name")
            yield f"{key}.{part}", TensorInfo(tensor, session.tensor_type(tensor))
    elif info.HasField("composite_tensor"):
        is_sparse = _composite_kind(info) == SPARSE
        for number, component in enumerate(info.composite_tensor.components):
            part = SPARSE_PARTS[number] if is_sparse else str(number)
            yield from _flatten(f"{key}.{part}", component, session)
    elif info.dtype and info.HasField("tensor_shape"):
        type = types.without_ref(tensors.read_type(info.dtype, info.tensor_shape))
        yield key, TensorInfo(info.name, type.with_shape(type.shape))
    else:
        yield key, TensorInfo(info.name, session.tensor_type(info.name))


def read_init_op(meta_graph: Message) -> list[str]:
    if INIT_SIGNATURE in meta_graph.signature_def:
        names = [each.name for each in meta_graph.signature_def[INIT_SIGNATURE].outputs.values()]
    else:
        names = next(filter(None, (_collected(meta_graph, key) for key in _INIT_COLLECTIONS)), [])
    return [parse_edge(name)[0] for name in names]


def read_default_initializers(meta_graph: Message, with_local_variables: bool) -> list[str]:
    """What TensorFlow runs in place of a missing init op."""
    local = read_variable_defs(meta_graph, "local_variables") if with_local_variables else []
    names = [each.initializer_name for each in local]
    return [parse_edge(name)[0] for name in (*names, *_collected(meta_graph, "table_initializer"))]


def read_variable_defs(meta_graph: Message, collection: str) -> list[Message]:
    found = meta_graph.collection_def.get(collection)
    listed = found.bytes_list.value if found else ()
    return [protos.parse_binary("VariableDef", each, f"one of the {collection}") for each in listed]


def _collected(meta_graph: Message, collection: str) -> list[str]:
    found = meta_graph.collection_def.get(collection)
    return list(found.node_list.value) if found else []


def read_assets(meta_graph: Message) -> list[tuple[str, str]]:
    """Each tensor to feed, and the file's name inside `assets/`."""
    assets = list(meta_graph.asset_file_def)
    if not assets and (listed := meta_graph.collection_def.get("saved_model_assets")):
        packed = listed.any_list.value
        assets = [protos.parse_binary("AssetFileDef", each.value, "an asset") for each in packed]
    for asset in assets:
        path = PureWindowsPath(asset.filename)
        if path.anchor or ".." in path.parts or "\0" in asset.filename:
            raise Error(f"the asset '{asset.filename}' lies outside the model's assets folder")
    return [(asset.tensor_info.name, asset.filename) for asset in assets]
