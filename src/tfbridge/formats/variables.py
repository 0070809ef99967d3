"""A graph's variables and mutable tables, and their values in checkpoints."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfbridge import files
from tfbridge.dialects.tf import types
from tfbridge.errors import Error, InvalidInput, Unsupported, did_you_mean
from tfbridge.formats import protos, tensors
from tfbridge.formats.checkpoint import Checkpoint, Record, record_of, write_checkpoint
from tfbridge.formats.checkpoint.slices import parse_slice_spec
from tfbridge.formats.importing import Session
from tfbridge.formats.importing.topology import parse_edge
from tfbridge.formats.protos import Message
from tfbridge.formats.resources import VARIABLE_OPS, name_of
from tfbridge.formats.restore_graph import Resource, Restored, Saved, follow_restore
from tfbridge.formats.signature_defs import read_variable_defs
from tfbridge.formats.snapshot import Snapshot
from tfbridge.gc_pause import paused_gc
from tfbridge.ir import Array, FloatType, TensorType
from tfbridge.ir.types import shapes_compatible

OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_SCALAR_STRING = TensorType((), types.string)
# What the model's saver leaves out is written under keys of our own.
_OWN_VARIABLE = "tfbridge/variable/"
_OWN_KEYS, _OWN_VALUES = "tfbridge/table-keys/", "tfbridge/table-values/"

Tables = Mapping[str, tuple[Array, Array]]
"""The keys and the values of mutable lookup tables, which are named as variables are."""
Entries = Iterable[tuple[Saved, Array]]


class Saver(NamedTuple):
    """A saver that does more than copy values, so that its graphs have to be run."""

    path_tensor: str
    restore_op: str
    save_op: str
    copied: frozenset[str]
    """The resources for which it does no more than that."""
    computed: frozenset[str]
    computes_tensors: bool
    """False if all those are resources of other kinds than variables and tables."""


@dataclass(frozen=True)
class StoredVariable:
    """A variable of a stored graph, and where the checkpoint has its value."""

    name: str
    type: TensorType
    saved: Saved | None
    _store: VariableStore = field(repr=False, compare=False)

    @property
    def checkpoint_key(self) -> str | None:
        return self.saved.key if self.saved else None

    def read(self) -> Array | None:
        """Memory-mapped and checked; None if no entry of the checkpoint is its value."""
        return self.read_from(self._store.checkpoint, self.saved) if self.saved else None

    def release(self) -> None:
        """Lets go of the pages that reading brought in. The array stays valid."""
        if self.saved and self._store.has_checkpoint:
            self._store.checkpoint.release(self.saved.key, self.saved.slice_spec)

    def read_from(self, checkpoint: Checkpoint, saved: Saved) -> Array:
        array, stored = checkpoint.read(saved.key, saved.slice_spec), checkpoint.type(saved.key)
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
    """Ties a graph's variables and tables to the entries of its checkpoint."""

    def __init__(
        self, session: Session, meta_graph: Message, prefix: Path | None, snapshot: Snapshot
    ) -> None:
        self._session = session
        self._meta_graph = meta_graph
        self._saver = meta_graph.saver_def
        self._prefix = prefix
        self._snapshot = snapshot

    @cached_property
    def has_checkpoint(self) -> bool:
        return self._prefix is not None and self._snapshot.is_file(f"{self._prefix}.index")

    @cached_property
    def checkpoint(self) -> Checkpoint:
        assert self._prefix is not None
        if self.has_checkpoint:
            return Checkpoint(self._prefix, self._snapshot.read)
        if any(self._snapshot.is_file(f"{self._prefix}{end}") for end in ("", "-00000-of-00001")):
            raise Unsupported(
                f"{self._prefix} is a checkpoint in the format of TensorFlow 0.11; restore it "
                "there or in any later release, and save it again"
            )
        raise Error(
            f"the model's variables are missing: there is no {self._prefix}.index; "
            "copy that file and its .data files along with the graph"
        )

    @property
    def _has_saver(self) -> bool:
        return parse_edge(self._saver.restore_op_name)[0] in self._session.nodes

    @cached_property
    def _restored(self) -> Restored:
        if self._prefix is None or not self._has_saver:
            return Restored()
        with paused_gc():
            return follow_restore(self._session, self._saver)

    @cached_property
    def saver(self) -> Saver | None:
        restored, saver = self._restored, self._saver
        if restored.only_copies:
            return None
        return Saver(
            saver.filename_tensor_name,
            parse_edge(saver.restore_op_name)[0],
            parse_edge(saver.save_tensor_name)[0],
            frozenset(each.name for each in restored.copied),
            frozenset(each.name for each in restored.computed),
            not restored.computed or any(each.holds_tensors for each in restored.computed),
        )

    @cached_property
    def _copied(self) -> dict[Resource, tuple[Saved, ...]]:
        copied = dict(self._restored.copied)
        for copy in list(copied):
            if (original := self._original_of(copy.node.name)) and original not in copied:
                copied[original] = copied.pop(copy)
        return copied

    def node_for(self, key: str) -> Message | None:
        """Of the variable or table to which the saver copies that entry."""
        return self._nodes_by_key.get(key)

    @cached_property
    def _nodes_by_key(self) -> dict[str, Message]:
        return {each.key: r.node for r, entries in self._copied.items() for each in entries}

    def left_out(self) -> set[str]:
        """The variables that loading does not restore, even if the checkpoint has their values."""
        if not self._has_saver:
            return set()
        computed = self.saver.computed if self.saver else frozenset()
        return {name for name, each in self.variables.items() if not each.saved} - computed

    @cached_property
    def variables(self) -> dict[str, StoredVariable]:
        saved = {r: entries[0] for r, entries in self._copied.items() if len(entries) == 1}
        found: dict[str, StoredVariable] = {}
        for node in self._session.nodes.protos.values():
            if node.op in VARIABLE_OPS and (name := name_of(node)) not in found:
                entry = saved.get(Resource(name, node)) or self._default_entry(node)
                found[name] = StoredVariable(name, self._type(node), entry, self)
        for resource in sorted({*saved, *self._restored.computed}, key=lambda each: each.name):
            if resource.node.op in VARIABLE_OPS and resource.name not in found:  # In a function.
                name, type = resource.name, _declared_type(resource.node)
                found[name] = StoredVariable(name, type, saved.get(resource), self)
        return found

    def _type(self, node: Message) -> TensorType:
        if node.op == "VarHandleOp" and _declares_type(node):
            with contextlib.suppress(Error):  # The importer says where the fault is.
                return _declared_type(node)
        type = self._session.tensor_type(node.name)
        held = types.subtype(type) if node.op == "VarHandleOp" else None
        return held.with_shape(held.shape) if held else type

    def _original_of(self, node: str) -> Resource | None:
        """`tf.saved_model.save` saves a copy of each Keras 3 variable, and uses the original."""
        nodes = self._session.nodes.protos
        read = nodes.get(f"{node}/Initializer/ReadVariableOp")
        source = nodes.get(read.input[0].removesuffix(":0")) if read and read.input else None
        if source is None or source.op != "VarHandleOp" or not self.has_checkpoint:
            return None
        return Resource(name_of(source), source) if OBJECT_GRAPH_KEY in self.checkpoint else None

    def _default_entry(self, node: Message) -> Saved | None:
        """For a graph with no saver, TensorFlow makes one that goes by the names of nodes."""
        if self._has_saver or not self.has_checkpoint:
            return None
        if (part := self._parts.get(node.name)) and part.key in self.checkpoint:
            return part
        keys = (self._object_keys.get(name, name) for name in (node.name, name_of(node)))
        return next((Saved(key) for key in keys if key in self.checkpoint), None)

    @cached_property
    def _parts(self) -> dict[str, Saved]:
        """Of partitioned variables, by node."""
        parts = {}
        for variable in read_variable_defs(self._meta_graph, "variables"):
            if (info := variable.save_slice_info_def).full_name:
                extents = map("{},{}".format, info.var_offset, info.var_shape)
                spec = " ".join([*map(str, info.full_shape), ":".join(extents)])
                parts[parse_edge(variable.variable_name)[0]] = Saved(info.full_name, spec)
        return parts

    @cached_property
    def _object_keys(self) -> dict[str, str]:
        nodes = object_graph(self.checkpoint).nodes
        return {each.full_name: each.checkpoint_key for node in nodes for each in node.attributes}

    @cached_property
    def _tables(self) -> dict[str, tuple[Saved, ...]]:
        return {r.name: entries for r, entries in self._restored.copied.items() if len(entries) > 1}

    def read_tables(self, checkpoint: Checkpoint | None) -> Tables:
        """From the model's own checkpoint, unless another is given."""
        tables = dict(read_own_tables(checkpoint)) if checkpoint else {}
        for name, (keys, values) in self._tables.items():
            source = checkpoint or self.checkpoint
            tables[name] = source.read(keys.key), source.read(values.key)
        return tables

    def read(self, checkpoint: Checkpoint) -> dict[str, Array]:
        found = {}
        for name, variable in self.variables.items():
            own = (self._own_key(each) for each in former_names(name))
            saved = variable.saved or next((Saved(key) for key in own if key in checkpoint), None)
            if saved:
                found[name] = variable.read_from(checkpoint, saved)
        return found

    def _own_key(self, name: str) -> str:
        """For a variable that the saver leaves out."""
        return _OWN_VARIABLE + name if self.has_checkpoint and name in self.checkpoint else name

    def write(
        self, prefix: files.PathLike, values: Mapping[str, Array], tables: Tables, saved: Entries
    ) -> None:
        """`saved` is what the saver's own graph gave, if that had to be run."""
        computed = self.saver.computed if self.saver else frozenset()
        entries = dict(saved)
        for name, value in values.items():
            variable = self._checked(name, np.asarray(value))
            if name not in computed:
                entries[variable.saved or Saved(self._own_key(name))] = np.asarray(value)
        for name, pair in tables.items():
            if name not in computed:
                entries |= zip(self._tables.get(name) or _own_entries(name), pair, strict=True)
        changed: dict[str, dict[str, Array]] = {}
        for entry, array in entries.items():
            changed.setdefault(entry.key, {})[entry.slice_spec] = array
        write_checkpoint(prefix, self._records(changed))

    def _checked(self, name: str, array: Array) -> StoredVariable:
        if (variable := self.variables.get(name)) is None:
            raise InvalidInput(f"there is no variable '{name}'{did_you_mean(name, self.variables)}")
        type = variable.type
        if array.dtype != type.dtype or not shapes_compatible(array.shape, type.shape):
            found = f"{array.dtype} of shape {list(array.shape)}"
            raise InvalidInput(f"the variable '{name}' is a {type}, so it cannot hold {found}")
        return variable

    def _records(self, changed: Mapping[str, Mapping[str, Array]]) -> Iterator[tuple[str, Record]]:
        stored = self.checkpoint if self.has_checkpoint else None
        for key in sorted({*changed, *(stored or ())}):
            if key in changed:
                yield key, self._changed_record(key, changed[key])
            elif stored:
                record = stored.record(key) or record_of(stored.read(key), stored.type(key).element)
                yield key, record

    def _changed_record(self, key: str, parts: Mapping[str, Array]) -> Record:
        """`parts` are by slice."""
        element = self.variables[key].type.element if key in self.variables else None
        if self.has_checkpoint and key in self.checkpoint:
            element = self.checkpoint.type(key).element
        if "" in parts:
            return record_of(parts[""], element)
        whole = np.require(self.checkpoint.read(key), requirements="W")
        for spec, array in parts.items():
            shape, region = parse_slice_spec(spec)
            if shape != whole.shape or whole[region].shape != array.shape:
                raise Error(f"a variable does not fit its place '{spec}' in '{key}'")
            whole[region] = array
        return record_of(whole, element)


def _declares_type(node: Message) -> bool:
    fields = {"dtype": "type", "shape": "shape"}.items()
    return all(name in node.attr and node.attr[name].HasField(field) for name, field in fields)


def _declared_type(node: Message) -> TensorType:
    return tensors.read_type(node.attr["dtype"].type, node.attr["shape"].shape)


def former_names(name: str) -> tuple[str, str]:
    """A variable's name, and the one without its container, which older checkpoints have."""
    return name, name.rpartition("::")[2]


def _own_entries(table: str) -> tuple[Saved, Saved]:
    return Saved(_OWN_KEYS + table), Saved(_OWN_VALUES + table)


def own_table_records(tables: Tables) -> Iterator[tuple[str, Record]]:
    """For tables that no saver has keys for."""
    for name, pair in tables.items():
        for entry, array in zip(_own_entries(name), pair, strict=True):
            yield entry.key, record_of(array)


def read_own_tables(checkpoint: Checkpoint) -> Tables:
    names = [key.removeprefix(_OWN_KEYS) for key in checkpoint if key.startswith(_OWN_KEYS)]
    return {n: (checkpoint.read(_OWN_KEYS + n), checkpoint.read(_OWN_VALUES + n)) for n in names}


def object_graph(checkpoint: Checkpoint) -> Message:
    """Its TrackableObjectGraph, which is empty for a checkpoint of TensorFlow 1."""
    data = b""
    if OBJECT_GRAPH_KEY in checkpoint and checkpoint.type(OBJECT_GRAPH_KEY) is _SCALAR_STRING:
        data = checkpoint.read(OBJECT_GRAPH_KEY).item()
    return protos.parse_binary("TrackableObjectGraph", data, f"{checkpoint.prefix}.index")
