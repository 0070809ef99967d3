"""Where a model comes from: one of TensorFlow's files, or MLIR text."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from tfbridge.files import PathLike
from tfbridge.formats.checkpoint import Checkpoint
from tfbridge.formats.importing import CustomOp
from tfbridge.formats.objects.graph import ObjectGraph
from tfbridge.formats.snapshot import Snapshot
from tfbridge.formats.stored_model import StoredSignature
from tfbridge.formats.variables import Entries, Saver, Tables
from tfbridge.ir import Array, Operation, TensorType

DEFAULT_SIGNATURE = "serving_default"
_HUB_SIGNATURE = "default"


class SourceVariable(Protocol):
    """A variable whose first value a source can read."""

    @property
    def type(self) -> TensorType: ...
    @property
    def checkpoint_key(self) -> str | None: ...
    def read(self) -> Array | None: ...
    def release(self) -> None: ...


class Graph(Protocol):
    """The part of a source that functions are imported from."""

    @property
    def assets(self) -> Mapping[str, Path]: ...
    def tensor_type(self, name: str, custom_op: CustomOp | None = None) -> TensorType: ...
    def import_graph(
        self,
        feeds: Sequence[str],
        fetches: Sequence[str],
        targets: Sequence[str],
        custom_op: CustomOp | None = None,
    ) -> Operation: ...


class Source(Graph, Protocol):
    """A model's graph, variables and files, in any format. See `StoredModel`."""

    digest: str
    confinement: Snapshot

    @property
    def kind(self) -> str: ...
    @property
    def signatures(self) -> Mapping[str, StoredSignature]: ...
    @property
    def initializers(self) -> Sequence[str]: ...
    @property
    def variables(self) -> Mapping[str, SourceVariable]: ...
    @property
    def trainable(self) -> Sequence[str]: ...
    @property
    def objects(self) -> ObjectGraph | None: ...
    def import_library_function(
        self, name: str, custom_op: CustomOp | None = None
    ) -> Operation: ...
    @property
    def needs_initializing(self) -> bool: ...
    @property
    def saver(self) -> Saver | None: ...
    @property
    def checkpoint(self) -> Checkpoint: ...
    def take_snapshot(self) -> None: ...
    def initialized_resources(self) -> set[str]: ...
    def graph_only(self) -> Graph: ...
    def whole_graph(self) -> StoredSignature: ...
    def read_tables(self, checkpoint: Checkpoint | None = None) -> Tables: ...
    def read_variables(self, checkpoint: Checkpoint) -> dict[str, Array]: ...
    def write_checkpoint(
        self, prefix: PathLike, variables: Mapping[str, Array], tables: Tables, saved: Entries = ()
    ) -> None: ...


def endpoints(signature: StoredSignature) -> tuple[list[str], list[str], list[str]]:
    """Its feeds, fetches and targets."""
    feeds = [info.tensor for info in signature.inputs.values()]
    fetches = [info.tensor for info in signature.outputs.values()]
    return feeds, fetches, signature.targets


def default_signature(names: Collection[str]) -> str:
    if len(names) == 1:
        return next(iter(names))
    is_hub_module = DEFAULT_SIGNATURE not in names and _HUB_SIGNATURE in names
    return _HUB_SIGNATURE if is_hub_module else DEFAULT_SIGNATURE


def with_index(tensor: str) -> str:
    """A node's name stands for its first result."""
    return tensor if ":" in tensor else f"{tensor}:0"


def without_index(tensor: str) -> str:
    return tensor.removesuffix(":0")


def input_called(name: str, names: Sequence[str]) -> str:
    """A tensor needs no `:0`."""
    return f"{name}:0" if f"{name}:0" in names else name
