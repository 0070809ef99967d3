"""A model on disk: a SavedModel, a MetaGraph with its checkpoint, or a GraphDef."""

import hashlib
import weakref
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from tfbridge import files
from tfbridge.errors import Error, InvalidInput
from tfbridge.formats import archives, protos, signature_defs
from tfbridge.formats.graph_files import (
    GRAPH_DEF,
    META_GRAPH,
    SAVED_MODEL,
    find_graph_file,
    parse_graph_file,
)
from tfbridge.formats.importing import CustomOp, Session
from tfbridge.formats.protos import Message
from tfbridge.formats.recognition import refuse_foreign
from tfbridge.formats.signature_defs import StoredSignature, TensorInfo
from tfbridge.formats.stored_graph import StoredGraph
from tfbridge.formats.variables import StoredVariable, VariableStore
from tfbridge.ir import Array, Operation, TensorType, to_bytes

__all__ = ["StoredModel", "StoredSignature", "StoredVariable", "TensorInfo", "open_model"]

_SERVING_TAGS = frozenset({"serve"})
_TABLE_INITIALIZER = "init_all_tables"
_HEAD_BYTES = 512


class StoredModel:
    """Opening reads the graph file; all else waits until it is asked for."""

    def __init__(
        self, path: Path, tags: frozenset[str] | None, allow_paths: Sequence[files.PathLike] = ()
    ) -> None:
        self.path = path
        """The graph file."""
        self.folder = path.absolute().parent
        self.confinement = files.Confinement(self.folder, allow_paths)
        self._tags = tags
        self._data = files.read_bytes(path)
        refuse_foreign(path, self._data)
        digest = hashlib.sha256(self._data)
        digest.update(to_bytes(repr(None if tags is None else sorted(tags))))
        self.digest = digest.hexdigest()
        """Of the graph file and the tags. The values of variables do not count."""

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
        for each in meta_graphs:
            if set(each.meta_info_def.tags) == wanted:
                return each
        present = "; ".join(",".join(each.meta_info_def.tags) for each in meta_graphs)
        raise InvalidInput(
            f"{self.path} has no graph with the tags '{','.join(sorted(wanted))}'; "
            f"choose one of its tag sets: {present}"
        )

    @cached_property
    def session(self) -> Session:
        kind, message = self._parsed
        graph = message if kind == GRAPH_DEF else self.meta_graph.graph_def
        declared_ops = self.meta_graph.meta_info_def.stripped_op_list.op
        return Session(graph, declared_ops, self.meta_graph.object_graph_def)

    @cached_property
    def signatures(self) -> dict[str, StoredSignature]:
        return signature_defs.read_signatures(self.meta_graph, self.session)

    @cached_property
    def initializers(self) -> list[str]:
        """The nodes to run once, with the assets fed, after the variables have their values."""
        if self.kind == GRAPH_DEF:
            return [_TABLE_INITIALIZER] if _TABLE_INITIALIZER in self.session.nodes else []
        return signature_defs.read_initializers(self.meta_graph, self.kind == SAVED_MODEL)

    @cached_property
    def assets(self) -> dict[str, Path]:
        """The tensors to feed with the paths of files."""
        listed = signature_defs.read_assets(self.meta_graph)
        return {tensor: self.folder / "assets" / name for tensor, name in listed}

    @cached_property
    def store(self) -> VariableStore:
        prefix = {
            SAVED_MODEL: self.folder / "variables" / "variables",
            META_GRAPH: self.folder / self.path.stem,
        }.get(self._parsed[0])
        return VariableStore(
            self.session, self.meta_graph.saver_def.restore_op_name, prefix, self.confinement, self
        )

    @property
    def variables(self) -> dict[str, StoredVariable]:
        """By `shared_name`, or else by the name of the node."""
        return self.store.variables

    def read_tables(self) -> dict[str, tuple[Array, Array]]:
        """The stored keys and values of each mutable lookup table, named as variables are."""
        return self.store.read_tables()

    def read_variables(self, prefix: files.PathLike) -> dict[str, Array]:
        """Their values in another checkpoint of this model."""
        return self.store.read(prefix)

    def write_variables(self, prefix: files.PathLike, values: Mapping[str, Array]) -> None:
        """Writes a copy of the model's checkpoint, with these values in place of its own."""
        self.store.write(prefix, values)

    def graph_only(self) -> StoredGraph:
        """What importing needs, and no variable's value. A frozen graph keeps its constants."""
        declared_ops = self.meta_graph.meta_info_def.stripped_op_list
        return StoredGraph(self.session.graph, declared_ops, self.assets)

    def tensor_type(self, name: str, custom_op: CustomOp | None = None) -> TensorType:
        """Of `node:0`. Only nodes that declare a shape, such as placeholders, give one."""
        return self.session.tensor_type(name, custom_op)

    def whole_graph(self) -> StoredSignature:
        """For a graph with no signatures: from its placeholders to the results nothing uses."""
        session = self.session
        feeds, fetches = (
            {name: TensorInfo(name, session.tensor_type(name)) for name in names}
            for names in session.loose_ends()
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
    """Without `tags`, a SavedModel gives its only graph, or else the one tagged `serve`."""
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
        return StoredModel(found, chosen, allow_paths)
    except OSError as error:
        raise Error(f"cannot read {error.filename or path}: {error.strerror}") from None
    except ValueError as error:  # A zero byte in the path.
        raise Error(f"cannot read {str(path)!r}: {error}") from None


def _open_archive(
    archive: Path, head: bytes, tags: frozenset[str] | None, allow_paths: Sequence[files.PathLike]
) -> StoredModel:
    folder = files.scratch_folder()
    try:
        archives.unpack(archive, head, folder)
        model = StoredModel(find_graph_file(folder, archive), tags, allow_paths)
    except BaseException:
        files.discard(folder)
        raise
    weakref.finalize(model, files.discard, folder)
    return model
