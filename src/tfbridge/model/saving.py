"""Writing a loaded model, with its current state, as a SavedModel."""

from pathlib import Path

from tfbridge.errors import Unsupported, first_few
from tfbridge.export.to_tensorflow import write_saved_model
from tfbridge.formats.graph_files import GRAPH_DEF
from tfbridge.formats.saved_model.copying import writing_copy
from tfbridge.formats.sources import DEFAULT_SIGNATURE
from tfbridge.formats.stored_model import StoredModel
from tfbridge.runtime.store import Store
from tfbridge.runtime.variables import Variables


def save(store: Store, variables: Variables, path: Path) -> None:
    """A graph that has a saver is kept as it is. Any other is exported, which gives it one."""
    source = store.source
    if not isinstance(source, StoredModel) or source.kind == GRAPH_DEF:
        signatures = source.signatures or {DEFAULT_SIGNATURE: source.whole_graph()}
        write_saved_model(source, signatures, "", path, variables.state())
        return
    unsaved = source.store.left_out() - source.initialized_resources()
    if lost := [name for name in sorted(unsaved) if store.last_written(name) is not None]:
        raise Unsupported(
            f"the model's saver leaves out {first_few(lost)}, so a SavedModel would lose what "
            "was written there; model.variables.save keeps it"
        )
    with writing_copy(source, path) as prefix:
        if source.store.has_checkpoint or variables:
            variables.save(prefix)
