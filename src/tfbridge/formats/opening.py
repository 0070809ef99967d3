"""Opening a model, in whichever format it is."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from tfbridge.files import PathLike, read_bytes
from tfbridge.formats.mlir_source import MlirSource
from tfbridge.formats.snapshot import Snapshot
from tfbridge.formats.sources import Source
from tfbridge.formats.stored_model import open_model
from tfbridge.ir.diagnostics import forget_warnings

_MLIR_START = re.compile(
    rb'ML\xefR|#loc|(?:\s|//.*\n|\xef\xbb\xbf)*(?:"?(?:builtin\.)?module\b|"?func[. ])'
)
_HEAD_BYTES = 4096


def open_source(
    path: PathLike, tags: str | Iterable[str] | None = None, allow_paths: Sequence[PathLike] = ()
) -> Source:
    forget_warnings()
    if _is_mlir(Path(path)):
        return MlirSource(Path(path), Snapshot(Path(path), allow_paths), read_bytes(path))
    return open_model(path, tags, allow_paths)


def _is_mlir(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return path.suffix == ".mlir" or bool(_MLIR_START.match(file.read(_HEAD_BYTES)))
    except (OSError, ValueError):  # A folder, or a fault that `open_model` explains.
        return False
