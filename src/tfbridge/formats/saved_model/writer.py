"""Writing a SavedModel of the kind that has one graph, signatures and a saver."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from tfbridge import files
from tfbridge.dialects.tf import ShapeAttr, types
from tfbridge.errors import Unsupported
from tfbridge.formats import protos, tensors
from tfbridge.formats.attr_values import write_attribute
from tfbridge.formats.checkpoint import record_of, write_checkpoint
from tfbridge.formats.exporting.node_defs import legal_name
from tfbridge.formats.importing.topology import data_inputs
from tfbridge.formats.names import UniqueNames
from tfbridge.formats.protos import Message
from tfbridge.formats.resources import VARIABLE_OPS, name_of
from tfbridge.formats.signature_defs import INIT_SIGNATURE, StoredSignature, write_tensor_infos
from tfbridge.ir import Array, Attribute, Type, to_bytes

_LARGEST_MESSAGE = 2**31 - 1
_REFERENCE_OPS = "Identity", "Assign"
GRAPH_FILES = {"saved_model.pb", "saved_model.pbtxt"}


def serialized(message: Message) -> bytes:
    if message.ByteSize() > _LARGEST_MESSAGE:
        raise Unsupported(
            "the graph is over the 2 GB that its format holds; keep weights as variables"
        )
    return bytes(message.SerializeToString(deterministic=True))


class SavedModelWriter:
    """Gathers graphs into one. Those that name the same variable or table then share its node."""

    def __init__(self, confinement: files.Confinement) -> None:
        self._confinement = confinement
        self._model = protos.SavedModel(saved_model_schema_version=1)
        self._meta = self._model.meta_graphs.add(meta_info_def={"tags": ["serve"]})
        self._graph = self._meta.graph_def
        self._names = UniqueNames()
        self._shared: dict[tuple[str, str], Message] = {}
        self._assets: dict[Path, str] = {}
        self._asset_names = UniqueNames()

    def add_graph(self, graph: Message, scope: str, assets: Mapping[str, Path]) -> dict[str, str]:
        """`assets` are by placeholder. Returns the name that each node has from now on."""
        renamed = {name: self._asset(path) for name, path in assets.items()}
        added = []
        for node in [node for node in graph.node if node.name not in assets]:
            is_shared = node.op in VARIABLE_OPS or "shared_name" in node.attr
            is_maker = "key_dtype" in node.attr or not data_inputs(node)
            key = (node.op, name_of(node)) if is_shared and is_maker else None
            if key in self._shared:
                renamed[node.name] = self._shared[key].name
                continue
            copy = self._graph.node.add()
            copy.CopyFrom(node)
            wanted = key[1] if key else f"{scope}/{node.name}"
            copy.name = renamed[node.name] = self._names.take(_node_name(wanted), "_")
            added.append(copy)
            if key:
                self._shared[key] = copy
                copy.input[:] = data_inputs(node)  # A dense table's empty and deleted keys.
        for node in added:
            node.input[:] = [_renamed_edge(edge, renamed) for edge in node.input]
            if "_class" in node.attr:
                del node.attr["_class"]  # It names nodes, and only guides placement.
        self._graph.library.MergeFrom(graph.library)
        self._graph.versions.CopyFrom(graph.versions)
        return renamed

    def add_signature(self, name: str, signature: StoredSignature) -> None:
        proto = self._meta.signature_def[name]
        proto.method_name = "tensorflow/serving/predict"
        write_tensor_infos(proto, signature)
        for key, value in signature.defaults.items():
            proto.defaults[key].CopyFrom(tensors.from_array(value))

    def set_initializer(self, node: str) -> None:
        target = self._node("init", "NoOp", [f"^{node}"])
        self._meta.signature_def[INIT_SIGNATURE].outputs[INIT_SIGNATURE].name = target

    def write(
        self,
        path: Path,
        variables: Mapping[str, Array],
        tables: Mapping[str, tuple[Array, Array]],
    ) -> None:
        """Values are by shared name. Those that no graph uses are left out."""
        stored = self._add_saver(variables, tables)
        with files.replacing_folder(path, GRAPH_FILES) as draft:
            (draft / "variables").mkdir()
            if stored:
                records = ((key, record_of(*entry)) for key, entry in stored.items())
                write_checkpoint(draft / "variables" / "variables", records)
            for source, asset in zip(self._assets, self._meta.asset_file_def, strict=True):
                (draft / "assets").mkdir(exist_ok=True)
                (draft / "assets" / asset.filename).write_bytes(self._confinement.map(source))
            (draft / "saved_model.pb").write_bytes(serialized(self._model))

    def _node(self, name: str, op: str, inputs: Iterable[str] = (), **attributes: Attribute) -> str:
        node = self._graph.node.add(name=self._names.take(name, "_"), op=op, input=inputs)
        for key, value in attributes.items():
            write_attribute(node.attr[key], value)
        return str(node.name)

    def _strings(self, name: str, text: str | Sequence[str]) -> str:
        listed = to_bytes(text) if isinstance(text, str) else [to_bytes(each) for each in text]
        name = self._node(name, "Const", dtype=types.string)
        value = tensors.from_array(np.array(listed, object))
        self._graph.node[-1].attr["value"].tensor.CopyFrom(value)
        return name

    def _asset(self, path: Path) -> str:
        if path not in self._assets:
            filename = self._asset_names.take(path.name, "_")
            node = self._assets[path] = self._strings("asset_path", filename)
            self._meta.asset_file_def.add(filename=filename, tensor_info={"name": f"{node}:0"})
        return self._assets[path]

    def _add_saver(
        self, variables: Mapping[str, Array], tables: Mapping[str, tuple[Array, Array]]
    ) -> dict[str, tuple[Array, Type]]:
        """Returns what the checkpoint must hold."""
        default = self._strings("save/filename", "model")
        scalar = {"dtype": types.string, "shape": ShapeAttr(())}
        prefix = self._node("save/Const", "PlaceholderWithDefault", [default], **scalar)
        stored: dict[str, tuple[Array, Type]] = {}
        reads, writes = [], []

        def restored(key: str, value: Array, node: Message, attribute: str) -> str:
            element = _element(node, attribute)
            stored[key] = value, element
            return self._node("save/RestoreV2", "RestoreV2", located([key]), dtypes=(element,))

        def located(keys: Sequence[str]) -> list[str]:
            slices = self._strings("save/slices", [""] * len(keys))
            return [prefix, self._strings("save/keys", keys), slices]

        for (op, name), node in self._shared.items():
            if op in VARIABLE_OPS and name in variables:
                value = restored(name, variables[name], node, "dtype")
                read, write = self._add_variable(node, value)
                reads.append(read)
                writes.append(write)
            elif op not in VARIABLE_OPS and name in tables:
                keys = restored(f"{name}-keys", tables[name][0], node, "key_dtype")
                values = restored(f"{name}-values", tables[name][1], node, "value_dtype")
                read, write = self._add_table(node, keys, values)
                reads += [read, f"{read}:1"]
                writes.append(write)
        if stored:
            dtypes = tuple(element for _, element in stored.values())
            save = self._node("save/SaveV2", "SaveV2", located(list(stored)) + reads, dtypes=dtypes)
            done = self._node("save/done", "Identity", [prefix, f"^{save}"], T=types.string)
            saver = self._meta.saver_def
            saver.filename_tensor_name, saver.save_tensor_name = f"{prefix}:0", f"{done}:0"
            saver.restore_op_name = self._node("save/restore", "NoOp", [f"^{w}" for w in writes])
            saver.version = "V2"
        return stored

    def _add_variable(self, node: Message, value: str) -> tuple[str, str]:
        """The node that reads it, and the node that restores it."""
        is_resource = node.op == "VarHandleOp"
        reader, writer = ("ReadVariableOp", "AssignVariableOp") if is_resource else _REFERENCE_OPS
        typed = {"dtype" if is_resource else "T": _element(node, "dtype")}
        read = self._node(f"{node.name}/read", reader, [node.name], **typed)
        write = self._node(f"{node.name}/assign", writer, [node.name, value], **typed)
        definition = protos.VariableDef(
            variable_name=f"{node.name}:0",
            initializer_name=write,
            snapshot_name=f"{read}:0",
            is_resource=is_resource,
        )
        self._meta.collection_def["variables"].bytes_list.value.append(serialized(definition))
        return read, write

    def _add_table(self, node: Message, keys: str, values: str) -> tuple[str, str]:
        """The node that reads its keys and values, and the node that restores it."""
        key, value = _element(node, "key_dtype"), _element(node, "value_dtype")
        table, filled = [node.name], [node.name, keys, values]
        read = self._node("save/export", "LookupTableExportV2", table, Tkeys=key, Tvalues=value)
        return read, self._node("save/import", "LookupTableImportV2", filled, Tin=key, Tout=value)


def _element(node: Message, attribute: str) -> Type:
    return types.without_ref(types.type_from_enum(node.attr[attribute].type))


def _node_name(name: str) -> str:
    return legal_name(name).lstrip("_") or "node"


def _renamed_edge(edge: str, renamed: Mapping[str, str]) -> str:
    node, colon, port = edge.removeprefix("^").partition(":")
    return "^" * edge.startswith("^") + renamed[node] + colon + port
