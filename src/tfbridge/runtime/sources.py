"""Where a model comes from: one of TensorFlow's files, or MLIR text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from tfbridge.files import PathLike
from tfbridge.formats.importing import CustomOp
from tfbridge.formats.stored_model import StoredSignature, TensorInfo, open_model
from tfbridge.ir import Array, Operation, TensorType
from tfbridge.legalize.kernel_registry import custom_op_results

_MLIR_START = re.compile(rb'(?:\s|//.*\n|\xef\xbb\xbf)*(?:"?(?:builtin\.)?module\b|"?func[. ])')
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

    @property
    def kind(self) -> str: ...
    @property
    def signatures(self) -> Mapping[str, StoredSignature]: ...
    @property
    def initializers(self) -> Sequence[str]: ...
    @property
    def variables(self) -> Mapping[str, SourceVariable]: ...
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


def open_source(path: PathLike, tags: str | Iterable[str] | None = None) -> Source:
    if _is_mlir(Path(path)):
        from tfbridge.runtime.mlir_source import MlirSource

        return MlirSource(Path(path))
    return open_model(path, tags)


def import_function(
    source: Source, feeds: Sequence[str], fetches: Sequence[str], targets: Sequence[str]
) -> Operation:
    return source.import_graph(feeds, fetches, targets, custom_op_results)


def tensor_info(source: Source, name: str) -> TensorInfo:
    return TensorInfo(name, source.tensor_type(name, custom_op_results))


def _is_mlir(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return path.suffix == ".mlir" or bool(_MLIR_START.match(file.read(_HEAD_BYTES)))
    except (OSError, ValueError):  # A folder, or a fault that `open_model` explains.
        return False
