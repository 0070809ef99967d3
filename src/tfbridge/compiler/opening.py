"""Opening a model, in whichever format it is."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from tfbridge.files import PathLike, read_bytes
from tfbridge.formats.mlir_source import MlirSource
from tfbridge.formats.snapshot import Snapshot
from tfbridge.formats.sources import Source
from tfbridge.formats.stablehlo_files import as_text, parse_any_form
from tfbridge.formats.stored_model import open_model
from tfbridge.ir.diagnostics import forget_warnings

_MLIR_START = re.compile(
    rb'ML\xefR|#loc|(?:\s|//.*\n|\xef\xbb\xbf)*(?:"?(?:builtin\.)?module\b|"?func[. ]|"?tfg\.)'
)
_TFG = re.compile(rb"tfg\.(?:graph|func)\b")
_HEAD_BYTES = 4096


def open_source(
    path: PathLike, tags: str | Iterable[str] | None = None, allow_paths: Sequence[PathLike] = ()
) -> Source:
    forget_warnings()
    if _is_mlir(Path(path)):
        return open_mlir(Path(path), Snapshot(Path(path), allow_paths), read_bytes(path))
    return open_model(path, tags, allow_paths)


def open_mlir(path: Path, confinement: Snapshot, data: bytes) -> Source:
    if _TFG.search(data):
        module = parse_any_form(as_text(data, str(path)), str(path))
        if any(op.spec.dialect == "tfg" for op in module.body):
            from tfbridge.compiler.tfg_source import TfgModel  # It loads the dialect.

            return TfgModel(path, confinement, data, module)
    return MlirSource(path, confinement, data)


def _is_mlir(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return path.suffix == ".mlir" or bool(_MLIR_START.match(file.read(_HEAD_BYTES)))
    except (OSError, ValueError):  # A folder, or a fault that `open_model` explains.
        return False
