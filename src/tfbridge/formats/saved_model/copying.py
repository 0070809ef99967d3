"""Writing a stored model's own graph and files as a SavedModel, round a new checkpoint."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from tfbridge import files
from tfbridge.formats.saved_model.writer import GRAPH_FILES, serialized
from tfbridge.formats.stored_model import StoredModel

# They describe the model that is replaced. The fingerprint covers its checkpoint.
_REPLACED = {*GRAPH_FILES, *StoredModel.SIDE_FILES, "variables", "fingerprint.pb", "debug"}


@contextlib.contextmanager
def writing_copy(model: StoredModel, path: Path) -> Iterator[Path]:
    """Yields the prefix for the checkpoint. The folder appears only if the block succeeds.

    It may replace another SavedModel, or the model's own. Other files that lay beside that stay.
    """
    graph = serialized(model.as_saved_model())
    with contextlib.suppress(OSError):  # Writing the draft reports it.
        path.parent.mkdir(parents=True, exist_ok=True)
    with files.replacing_folder(path, GRAPH_FILES) as draft:
        (draft / "variables").mkdir()
        for name in model.side_files():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(model.confinement.map(model.folder / name))
        (draft / "saved_model.pb").write_bytes(graph)
        yield draft / "variables" / "variables"
        if path.is_dir():
            _keep_other_files(path, draft)


def _keep_other_files(old: Path, draft: Path) -> None:
    def replaced(folder: str, names: list[str]) -> list[str]:
        place = draft / Path(folder).relative_to(old)
        return [n for n in names if (place == draft and n in _REPLACED) or (place / n).is_file()]

    shutil.copytree(old, draft, symlinks=True, ignore=replaced, dirs_exist_ok=True)
