"""A model on disk: a SavedModel, a MetaGraph with its checkpoint, or a GraphDef."""

from __future__ import annotations

import hashlib
import weakref
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from tfbridge import files
from tfbridge.errors import Error, InvalidInput
from tfbridge.formats import archives, protos, resources, signature_defs
from tfbridge.formats.checkpoint import Checkpoint
from tfbridge.formats.graph_files import (
    GRAPH_DEF,
    META_GRAPH,
    SAVED_MODEL,
    find_graph_file,
    parse_graph_file,
)
from tfbridge.formats.importing import CustomOp, Session
from tfbridge.formats.importing.topology import parse_edge
from tfbridge.formats.objects.graph import ObjectGraph
from tfbridge.formats.protos import Message
from tfbridge.formats.recognition import refuse_foreign
from tfbridge.formats.signature_defs import StoredSignature, TensorInfo
from tfbridge.formats.snapshot import Snapshot, stamp_of
from tfbridge.formats.stored_graph import StoredGraph
from tfbridge.formats.variables import Entries, Saver, StoredVariable, Tables, VariableStore
from tfbridge.ir import Array, Operation, TensorType, to_bytes

__all__ = ["StoredModel", "StoredSignature", "StoredVariable", "TensorInfo", "open_model"]

_SERVING_TAGS = frozenset({"serve"})
_TABLE_INITIALIZER = "init_all_tables"
_HEAD_BYTES = 512


class StoredModel:
    """A model that is open on disk.

    Opening reads the graph file; all else waits until it is asked for.
    """

    SIDE_FILES = ("assets", "assets.extra", "keras_metadata.pb", "tfhub_module.pb")
    """What a SavedModel's folder may hold beside its graph and its checkpoint."""

    def __init__(
        self, path: Path, tags: frozenset[str] | None, confinement: Snapshot, data: bytes
    ) -> None:
        self.path = path
        """The graph file."""
        self.folder = path.absolute().parent
        self.confinement = confinement
        self.is_unpacked = False
        """Whether the folder is a private one, into which an archive was unpacked."""
        self._tags = tags
        self._data = data
        digest = hashlib.sha256(self._data)
        digest.update(to_bytes(repr(None if tags is None else sorted(tags))))
        self.digest = digest.hexdigest()
        """Of the graph file and the tags. The values of variables do not count."""

    def __getstate__(self) -> dict[str, Any]:
        kind, message = self._parsed
        kept = ("path", "folder", "confinement", "is_unpacked", "digest", "_tags")
        graph = kind, message.SerializeToString()
        return {name: vars(self)[name] for name in kept} | {"_parsed": graph}

    def __setstate__(self, state: dict[str, Any]) -> None:
        kind, data = state["_parsed"]
        vars(self).update(state, _parsed=(kind, protos.parse_binary(kind, data, state["path"])))

    def __deepcopy__(self, memo: object) -> StoredModel:
        return self  # It never changes.

    def take_snapshot(self) -> None:
        """Starts to copy its checkpoint, its assets, and the files that its graph names."""
        stems = [self.folder / "assets"] if self.assets else []
        if self.kind == SAVED_MODEL:
            stems = [self.folder / name for name in (*self.SIDE_FILES, "variables/variables")]
        elif self._prefix:
            stems += [Path(f"{self._prefix}{end}") for end in (".index", ".data-")]
        named = resources.possible_paths(self.session.graph)
        self.confinement.take(stems, named, is_private=self.is_unpacked)

    def side_files(self) -> list[Path]:
        """Those of the snapshot that are not the checkpoint, as paths within the folder."""
        checkpoint = f"{self._prefix}.index", f"{self._prefix}.data-"
        taken = (each for each in self.confinement.taken() if each.parts[0] != "variables")
        return [each for each in taken if not str(self.folder / each).startswith(checkpoint)]

    def as_saved_model(self) -> Message:
        """With all its graphs. A MetaGraph with no tags gets the one for serving."""
        if self.kind == SAVED_MODEL:
            return self._parsed[1]
        model = protos.SavedModel(saved_model_schema_version=1, meta_graphs=[self.meta_graph])
        if not (tags := model.meta_graphs[0].meta_info_def.tags):
            tags.extend(_SERVING_TAGS)
        return model

    @cached_property
    def _parsed(self) -> tuple[str, Message]:
        parsed = parse_graph_file(self.path, self._data)
        self._data = b""
        return parsed

    @property
    def kind(self) -> str:
        """`SavedModel`, `MetaGraph` or `GraphDef`."""
        return "MetaGraph" if self._parsed[0] == META_GRAPH else self._parsed[0]

    @cached_property
    def meta_graph(self) -> Message:
        """The one that the tags choose. For a GraphDef it is empty."""
        kind, message = self._parsed
        if kind == GRAPH_DEF:
            return protos.MetaGraphDef()
        return message if kind == META_GRAPH else self._choose(message.meta_graphs)

    def _choose(self, meta_graphs: Sequence[Message]) -> Message:
        if self._tags is None and len(meta_graphs) == 1:
            return meta_graphs[0]
        wanted = _SERVING_TAGS if self._tags is None else self._tags
        # A Hub module of TensorFlow 1 leaves its inference graph untagged.
        for tags in (wanted, *([frozenset[str]()] if self._tags is None else [])):
            for each in meta_graphs:
                if set(each.meta_info_def.tags) == tags:
                    return each
        present = "; ".join(",".join(each.meta_info_def.tags) or "''" for each in meta_graphs)
        raise InvalidInput(
            f"{self.path} has no graph with the tags '{','.join(sorted(wanted))}'; "
            f"choose one of its tag sets: {present}"
        )

    @property
    def graph_def(self) -> Message:
        kind, message = self._parsed
        return message if kind == GRAPH_DEF else self.meta_graph.graph_def

    @cached_property
    def session(self) -> Session:
        declared_ops = self.meta_graph.meta_info_def.stripped_op_list.op
        return Session(self.graph_def, declared_ops, self.meta_graph.object_graph_def)

    @cached_property
    def signatures(self) -> dict[str, StoredSignature]:
        return signature_defs.read_signatures(self.meta_graph, self.session)

    @cached_property
    def initializers(self) -> list[str]:
        """The nodes to run once, with the assets fed, after the variables have their values."""
        if init_op := signature_defs.read_init_op(self.meta_graph):
            return init_op
        is_saved_model = self.kind == SAVED_MODEL
        defaults = signature_defs.read_default_initializers(self.meta_graph, is_saved_model)
        names = [_TABLE_INITIALIZER] if self.kind == GRAPH_DEF else defaults
        return [name for name in names if name in self.session.nodes]

    @property
    def needs_initializing(self) -> bool:
        """False if the initializers do nothing."""
        return not resources.does_nothing(self.session, self.initializers)

    def initialized_resources(self) -> set[str]:
        """The variables and tables that the initializers may set."""
        touched = resources.resources_of(self.session, self.initializers)
        if signature_defs.read_init_op(self.meta_graph):
            return touched
        return touched - {name for name, each in self.variables.items() if each.saved}

    @cached_property
    def assets(self) -> dict[str, Path]:
        """The tensors to feed with the paths of files."""
        listed = signature_defs.read_assets(self.meta_graph)
        return {tensor: self.folder / "assets" / name for tensor, name in listed}

    @property
    def _prefix(self) -> Path | None:
        return {
            SAVED_MODEL: self.folder / "variables" / "variables",
            META_GRAPH: self.folder / self.path.stem,
        }.get(self._parsed[0])

    @cached_property
    def store(self) -> VariableStore:
        return VariableStore(self.session, self.meta_graph, self._prefix, self.confinement)

    @cached_property
    def objects(self) -> ObjectGraph | None:
        """Only TensorFlow 2 saves them."""
        if not self.meta_graph.object_graph_def.nodes:
            return None
        return ObjectGraph(self.meta_graph, self.session, self.store)

    @property
    def trainable(self) -> list[str]:
        """The variables that TensorFlow would train."""
        if self.objects:
            return self.objects.trainable
        listed = signature_defs.read_variable_defs(self.meta_graph, "trainable_variables")
        nodes = (self.session.nodes.node(parse_edge(each.variable_name)[0]) for each in listed)
        names = dict.fromkeys(resources.name_of(node.proto) for node in nodes)
        return [name for name in names if name in self.variables]

    @property
    def checkpoint(self) -> Checkpoint:
        return self.store.checkpoint

    @property
    def saver(self) -> Saver | None:
        """None if restoring only copies entries of the checkpoint, as the methods below do."""
        return self.store.saver

    @property
    def variables(self) -> dict[str, StoredVariable]:
        """By container and `shared_name`, or else by the name of the node."""
        return self.store.variables

    def read_tables(self, checkpoint: Checkpoint | None = None) -> Tables:
        """The mutable lookup tables, in the model's own checkpoint or in another."""
        return self.store.read_tables(checkpoint)

    def read_variables(self, checkpoint: Checkpoint) -> dict[str, Array]:
        """Their values in another checkpoint of this model."""
        return self.store.read(checkpoint)

    def write_checkpoint(
        self,
        prefix: files.PathLike,
        variables: Mapping[str, Array],
        tables: Tables,
        saved: Entries = (),
    ) -> None:
        """Writes a copy of the model's checkpoint, with these values in place of its own."""
        self.store.write(prefix, variables, tables, saved)

    def graph_only(self) -> StoredGraph:
        """What importing needs, and no variable's value. A frozen graph keeps its constants."""
        declared_ops = self.meta_graph.meta_info_def.stripped_op_list
        added = protos.GraphDef(node=list(self.session.nodes.added.values()))
        return StoredGraph(self.session.graph, added, declared_ops, self.assets)

    def tensor_type(self, name: str, custom_op: CustomOp | None = None) -> TensorType:
        """Of `node:0`. Only nodes that declare a shape, such as placeholders, give one."""
        return self.session.tensor_type(name, custom_op)

    def whole_graph(self) -> StoredSignature:
        """For a graph with no signatures: from its placeholders to the results nothing uses.

        The saver is no part of that. A graph of TensorFlow 2 holds nothing else.
        """
        if self.meta_graph.HasField("object_graph_def"):
            return StoredSignature({}, {})
        session, saver = self.session, self.meta_graph.saver_def.filename_tensor_name
        feeds, fetches = (
            {name: TensorInfo(name, session.tensor_type(name)) for name in names}
            for names in session.loose_ends(saver.partition(":")[0])
        )
        return StoredSignature(feeds, fetches)

    def import_graph(
        self,
        feeds: Sequence[str],
        fetches: Sequence[str],
        targets: Sequence[str] = (),
        custom_op: CustomOp | None = None,
    ) -> Operation:
        """A module whose `@main` takes the feeds, runs the targets and returns the fetches."""
        return self.session.import_graph(feeds, fetches, targets, custom_op)

    def import_library_function(self, name: str, custom_op: CustomOp | None = None) -> Operation:
        """A module whose `@main` calls that function, such as a gradient that no node calls."""
        return self.session.import_library_function(name, custom_op)


def open_model(
    path: files.PathLike,
    tags: str | Iterable[str] | None = None,
    allow_paths: Sequence[files.PathLike] = (),
) -> StoredModel:
    """Without `tags`, a SavedModel gives its only graph, or else `serve`, or the untagged one."""
    given = Path(path)
    listed = tags.split(",") if isinstance(tags, str) else tags
    chosen = None if listed is None else frozenset(filter(None, listed))
    try:
        found = find_graph_file(given, given)
        with found.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        refuse_foreign(found, head)
        if archives.is_archive(head):
            return _open_archive(found, head, chosen, allow_paths)
        return _read_model(found, chosen, allow_paths)
    except OSError as error:
        raise Error(f"cannot read {error.filename or path}: {error.strerror}") from None
    except ValueError as error:  # A zero byte in the path.
        raise Error(f"cannot read {str(path)!r}: {error}") from None


def _read_model(
    path: Path, tags: frozenset[str] | None, allow_paths: Sequence[files.PathLike]
) -> StoredModel:
    confinement, data = Snapshot(path, allow_paths), files.read_bytes(path)
    refuse_foreign(path, data)
    return StoredModel(path, tags, confinement, data)


def _open_archive(
    archive: Path, head: bytes, tags: frozenset[str] | None, allow_paths: Sequence[files.PathLike]
) -> StoredModel:
    folder, stamp = files.scratch_folder(), stamp_of(archive)
    try:
        archives.unpack(archive, head, folder)
        model = _read_model(find_graph_file(folder, archive), tags, allow_paths)
    except BaseException:
        files.discard(folder)
        raise
    model.is_unpacked = True
    model.confinement.watch(archive, stamp)
    weakref.finalize(model.confinement, files.discard_scratch, folder)
    return model
