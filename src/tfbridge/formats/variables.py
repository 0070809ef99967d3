"""A graph's variables, and their values in checkpoints."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from tfbridge import files
from tfbridge.dialects.tf import types
from tfbridge.dialects.tf.variables import qualified_name
from tfbridge.errors import Error, InvalidInput, Unsupported, did_you_mean
from tfbridge.formats import protos
from tfbridge.formats.checkpoint import Checkpoint, Record, record_of, write_checkpoint
from tfbridge.formats.checkpoint.slices import parse_slice_spec
from tfbridge.formats.importing import Session
from tfbridge.formats.importing.node_ops import resource_name
from tfbridge.formats.protos import Message
from tfbridge.formats.restore_graph import VARIABLE_OPS, Restored, Saved, follow_restore
from tfbridge.ir import Array, FloatType, TensorType, from_bytes
from tfbridge.ir.gc_pause import paused_gc
from tfbridge.ir.types import shapes_compatible

OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_SCALAR_STRING = TensorType((), types.string)


@dataclass(frozen=True)
class StoredVariable:
    name: str
    type: TensorType
    saved: Saved | None
    _store: VariableStore = field(repr=False, compare=False)

    @property
    def checkpoint_key(self) -> str | None:
        return self.saved.key if self.saved else None

    def read(self) -> Array | None:
        """Memory-mapped and checked; None if the model stores no value for it."""
        return self.read_from(self._store.checkpoint) if self.saved else None

    def release(self) -> None:
        """Lets go of the pages that reading brought in. The array stays valid."""
        if self.saved and self._store.has_checkpoint:
            self._store.checkpoint.release(self.saved.key)

    def read_from(self, checkpoint: Checkpoint) -> Array:
        saved = self.saved or Saved(self.name)
        array, stored = checkpoint.read(saved.key), checkpoint.type(saved.key)
        if saved.slice_spec:
            shape, region = parse_slice_spec(saved.slice_spec)
            if shape == array.shape:
                array = array[region]
        element = self.type.element
        if isinstance(element, FloatType) and isinstance(stored.element, FloatType):
            # Savers keep bfloat16 variables as float32, and cast on the way back.
            array, stored = array.astype(element.dtype, copy=False), stored.with_element(element)
        if not types.compatible(self.type, stored.with_shape(array.shape)):
            raise Error(
                f"the variable '{self.name}' is a {self.type}, but '{saved.key}' in "
                f"{checkpoint.prefix}.index is a {checkpoint.type(saved.key)}"
            )
        return array


class VariableStore:
    def __init__(
        self,
        session: Session,
        restore_op: str,
        prefix: Path | None,
        confinement: files.Confinement,
        owner: object,
    ) -> None:
        """`owner` is kept alive, as it may hold the folder that `prefix` lies in."""
        self._session = session
        self._restore_op = restore_op
        self._prefix = prefix
        self._confinement = confinement
        self._owner = owner

    @cached_property
    def has_checkpoint(self) -> bool:
        return self._prefix is not None and Path(f"{self._prefix}.index").is_file()

    @cached_property
    def checkpoint(self) -> Checkpoint:
        assert self._prefix is not None
        if self.has_checkpoint:
            return Checkpoint(self._prefix, self._confinement.admit)
        if self._prefix.is_file() or Path(f"{self._prefix}-00000-of-00001").is_file():
            raise Unsupported(
                f"{self._prefix} is a checkpoint in the format of TensorFlow 0.11; restore it "
                "there or in any later release, and save it again"
            )
        raise Error(
            f"the model's variables are missing: there is no {self._prefix}.index; "
            "copy that file and its .data files along with the graph"
        )

    @cached_property
    def _restored(self) -> Restored:
        if self._prefix is None:
            return Restored()
        with paused_gc():
            restored = follow_restore(self._session, self._restore_op)
        for node in list(restored.variables):
            original = self._copied_variable(node)
            if original is not None and original not in restored.variables:
                restored.variables[original] = restored.variables.pop(node)
        return restored

    def _copied_variable(self, node: str) -> str | None:
        """`tf.saved_model.save` saves a copy of each Keras 3 variable, and uses the original."""
        nodes = self._session.nodes.protos
        read = nodes.get(f"{node}/Initializer/ReadVariableOp")
        source = nodes.get(read.input[0].removesuffix(":0")) if read and read.input else None
        if source is None or source.op != "VarHandleOp" or not self.has_checkpoint:
            return None
        return str(source.name) if OBJECT_GRAPH_KEY in self.checkpoint else None

    @cached_property
    def variables(self) -> dict[str, StoredVariable]:
        found: dict[str, StoredVariable] = {}
        for node, proto in self._session.nodes.protos.items():
            if proto.op in VARIABLE_OPS:
                name, type = name_of(proto), self._session.tensor_type(node)
                held = types.subtype(type) if proto.op == "VarHandleOp" else None
                if name not in found or node in self._restored.variables:
                    saved = self._restored.variables.get(node) or self._key_by_name(name)
                    type = held.with_shape(held.shape) if held else type
                    found[name] = StoredVariable(name, type, saved, self)
        return found

    def _key_by_name(self, name: str) -> Saved | None:
        """For a graph whose saver we cannot follow."""
        if self._restored.variables or not self.has_checkpoint:
            return None
        key = self._object_keys.get(name, name)
        return Saved(key) if key in self.checkpoint else None

    @cached_property
    def _object_keys(self) -> dict[str, str]:
        nodes = object_graph(self.checkpoint).nodes
        return {each.full_name: each.checkpoint_key for node in nodes for each in node.attributes}

    def read_tables(self) -> dict[str, tuple[Array, Array]]:
        return {
            name_of(self._session.nodes.protos[node]): (
                self.checkpoint.read(keys.key),
                self.checkpoint.read(values.key),
            )
            for node, (keys, values) in self._restored.tables.items()
        }

    def read(self, prefix: files.PathLike) -> dict[str, Array]:
        checkpoint = Checkpoint(prefix)
        return {
            name: variable.read_from(checkpoint)
            for name, variable in self.variables.items()
            if variable.saved or name in checkpoint
        }

    def write(self, prefix: files.PathLike, values: Mapping[str, Array]) -> None:
        changed: dict[str, list[tuple[StoredVariable, Array]]] = {}
        for name, value in values.items():
            if (variable := self.variables.get(name)) is None:
                raise InvalidInput(
                    f"there is no variable '{name}'{did_you_mean(name, self.variables)}"
                )
            array = np.asarray(value)
            same_dtype = array.dtype == variable.type.dtype
            if not same_dtype or not shapes_compatible(array.shape, variable.type.shape):
                found = f"{array.dtype} of shape {list(array.shape)}"
                raise InvalidInput(
                    f"the variable '{name}' is a {variable.type}, so it cannot hold {found}"
                )
            changed.setdefault(variable.checkpoint_key or name, []).append((variable, array))
        write_checkpoint(prefix, self._records(changed))

    def _records(
        self, changed: Mapping[str, list[tuple[StoredVariable, Array]]]
    ) -> Iterator[tuple[str, Record]]:
        stored = self.checkpoint if self.has_checkpoint else None
        for key in sorted({*changed, *(stored or ())}):
            if key in changed:
                yield key, self._changed_record(key, changed[key])
            elif stored:
                record = stored.record(key) or record_of(stored.read(key), stored.type(key).element)
                yield key, record

    def _changed_record(self, key: str, parts: list[tuple[StoredVariable, Array]]) -> Record:
        variable, whole = parts[0]
        is_stored = self.has_checkpoint and key in self.checkpoint
        type = self.checkpoint.type(key) if is_stored and variable.saved else variable.type
        if variable.saved and variable.saved.slice_spec:
            whole = self.checkpoint.read(key).copy()
            for each, array in parts:
                shape, region = parse_slice_spec(each.saved.slice_spec if each.saved else "")
                if shape != whole.shape or whole[region].shape != array.shape:
                    raise Error(f"the variable '{each.name}' does not fit its place in '{key}'")
                whole[region] = array
        return record_of(whole, type.element)


def object_graph(checkpoint: Checkpoint) -> Message:
    """Its TrackableObjectGraph, which is empty for a checkpoint of TensorFlow 1."""
    data = b""
    if OBJECT_GRAPH_KEY in checkpoint and checkpoint.type(OBJECT_GRAPH_KEY) is _SCALAR_STRING:
        data = checkpoint.read(OBJECT_GRAPH_KEY).item()
    return protos.parse_binary("TrackableObjectGraph", data, f"{checkpoint.prefix}.index")


def name_of(node: Message) -> str:
    container, shared_name = (
        from_bytes(node.attr[key].s) if key in node.attr else ""
        for key in ("container", "shared_name")
    )
    return qualified_name(container, resource_name(node.name, shared_name))
