"""Where a model comes from: one of TensorFlow's files, or MLIR text."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from tfbridge.dialects import func, tf
from tfbridge.files import Confinement, PathLike
from tfbridge.formats.importing import CustomOp
from tfbridge.formats.importing.topology import parse_edge
from tfbridge.formats.stored_model import StoredSignature, TensorInfo, open_model
from tfbridge.ir import Array, Builder, Operation, TensorType, lookup_symbol
from tfbridge.legalize.kernel_registry import custom_op_results

DEFAULT_SIGNATURE = "serving_default"

_MLIR_START = re.compile(
    rb'ML\xefR|#loc|(?:\s|//.*\n|\xef\xbb\xbf)*(?:"?(?:builtin\.)?module\b|"?func[. ])'
)
_HEAD_BYTES = 4096


class SourceVariable(Protocol):
    @property
    def type(self) -> TensorType: ...
    @property
    def checkpoint_key(self) -> str | None: ...
    def read(self) -> Array | None: ...
    def release(self) -> None: ...


class Source(Protocol):
    """As `StoredModel` documents."""

    digest: str
    confinement: Confinement

    @property
    def kind(self) -> str: ...
    @property
    def signatures(self) -> Mapping[str, StoredSignature]: ...
    @property
    def initializers(self) -> Sequence[str]: ...
    @property
    def variables(self) -> Mapping[str, SourceVariable]: ...
    @property
    def assets(self) -> Mapping[str, Path]: ...
    def read_tables(self) -> dict[str, tuple[Array, Array]]: ...
    def whole_graph(self) -> StoredSignature: ...
    def tensor_type(self, name: str, custom_op: CustomOp | None = None) -> TensorType: ...
    def import_graph(
        self,
        feeds: Sequence[str],
        fetches: Sequence[str],
        targets: Sequence[str],
        custom_op: CustomOp | None = None,
    ) -> Operation: ...
    def read_variables(self, prefix: PathLike) -> dict[str, Array]: ...
    def write_variables(self, prefix: PathLike, values: Mapping[str, Array]) -> None: ...


def open_source(
    path: PathLike, tags: str | Iterable[str] | None = None, allow_paths: Sequence[PathLike] = ()
) -> Source:
    if _is_mlir(Path(path)):
        from tfbridge.runtime.mlir_source import MlirSource

        return MlirSource(Path(path), allow_paths)
    return open_model(path, tags, allow_paths)


def import_function(
    source: Source, feeds: Sequence[str], fetches: Sequence[str], targets: Sequence[str]
) -> Operation:
    """The paths of assets become constants, unless they are fed."""
    fed = set(map(parse_edge, feeds))
    assets = {name: path for name, path in source.assets.items() if parse_edge(name) not in fed}
    module = source.import_graph([*feeds, *assets], fetches, targets, custom_op_results)
    if assets and (main := lookup_symbol(module, "main")):
        arguments, b = main.body.arguments[len(feeds) :], Builder.at_start(main.body)
        for argument, path in zip(arguments, assets.values(), strict=True):
            argument.replace_uses(tf.constant(b, os.fsencode(path), tf.string))
        func.erase_arguments(main, [each.index for each in arguments])
    return module


def import_signature(source: Source, signature: StoredSignature) -> Operation:
    return import_function(source, *endpoints(signature))


def endpoints(signature: StoredSignature) -> tuple[list[str], list[str], list[str]]:
    """Its feeds, fetches and targets."""
    feeds = [info.tensor for info in signature.inputs.values()]
    fetches = [info.tensor for info in signature.outputs.values()]
    return feeds, fetches, signature.targets


def default_signature(names: Collection[str]) -> str:
    return next(iter(names)) if len(names) == 1 else DEFAULT_SIGNATURE


def with_index(tensor: str) -> str:
    """A node's name stands for its first result."""
    return tensor if ":" in tensor else f"{tensor}:0"


def without_index(tensor: str) -> str:
    return tensor.removesuffix(":0")


def tensor_info(source: Source, name: str) -> TensorInfo:
    return TensorInfo(name, source.tensor_type(name, custom_op_results))


def _is_mlir(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return path.suffix == ".mlir" or bool(_MLIR_START.match(file.read(_HEAD_BYTES)))
    except (OSError, ValueError):  # A folder, or a fault that `open_model` explains.
        return False
