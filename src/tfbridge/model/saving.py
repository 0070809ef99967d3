"""Writing a loaded model, with its current state, as a SavedModel."""

from pathlib import Path

import numpy as np

from tfbridge.errors import Unsupported, first_few
from tfbridge.export.to_tensorflow import initialized, write_saved_model
from tfbridge.formats.graph_files import GRAPH_DEF
from tfbridge.formats.saved_model.copying import writing_copy
from tfbridge.formats.sources import DEFAULT_SIGNATURE
from tfbridge.formats.stored_model import StoredModel
from tfbridge.ir import Array
from tfbridge.runtime.store import Store
from tfbridge.runtime.variables import Variables


def save(store: Store, variables: Variables, path: Path) -> None:
    """A graph that has a saver is kept as it is. Any other is exported, which gives it one."""
    source = store.source
    if not isinstance(source, StoredModel) or source.kind == GRAPH_DEF:
        signatures = source.signatures or {DEFAULT_SIGNATURE: source.whole_graph()}
        write_saved_model(source, signatures, "", path, variables.state())
        return
    _refuse_losses(source, store, variables)
    with writing_copy(source, path) as prefix:
        if source.store.has_checkpoint or variables:
            variables.save(prefix)


def _refuse_losses(source: StoredModel, store: Store, variables: Variables) -> None:
    """Variables that only the init op sets are local to a run, and start afresh as they should."""
    left_out, set_up = source.store.left_out(), source.initialized_resources()
    lost = [name for name in left_out - set_up if store.last_written(name) is not None]
    reason = "saver leaves out"
    if not lost and (at_risk := (set_up - left_out) & variables.keys()):
        before = variables.state().variables
        after = initialized(source, before)
        lost = [name for name in at_risk if not _is_same(before[name], after[name])]
        reason = "init op sets"
    if lost:
        raise Unsupported(
            f"the model's {reason} {first_few(sorted(lost))}, so the copy would load with other "
            "values than these; model.variables.save and restore keep them"
        )


def _is_same(first: Array, second: Array) -> bool:
    if first.dtype.hasobject:
        return np.array_equal(first, second)
    return first is second or (first.shape, first.tobytes()) == (second.shape, second.tobytes())
