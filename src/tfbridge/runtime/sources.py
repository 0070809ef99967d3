"""Where a model comes from: one of TensorFlow's files, or MLIR text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from tfbridge.files import PathLike
from tfbridge.formats.stored_model import StoredSignature, open_model
from tfbridge.ir import Array, Operation, TensorType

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
    def tensor_type(self, name: str) -> TensorType: ...
    def import_graph(
        self, feeds: Sequence[str], fetches: Sequence[str], targets: Sequence[str]
    ) -> Operation: ...
    def read_variables(self, prefix: PathLike) -> dict[str, Array]: ...
    def write_variables(self, prefix: PathLike, values: Mapping[str, Array]) -> None: ...


def open_source(path: PathLike, tags: str | Iterable[str] | None = None) -> Source:
    if _is_mlir(Path(path)):
        from tfbridge.runtime.mlir_source import MlirSource

        return MlirSource(Path(path))
    return open_model(path, tags)


def _is_mlir(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return path.suffix == ".mlir" or bool(_MLIR_START.match(file.read(_HEAD_BYTES)))
    except (OSError, ValueError):  # A folder, or a fault that `open_model` explains.
        return False
