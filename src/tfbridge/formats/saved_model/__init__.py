"""SavedModels as self-contained modules of the `tf_saved_model` dialect."""

from tfbridge.formats.saved_model.object_graph import import_object_graph
from tfbridge.formats.saved_model.signatures import import_signatures

__all__ = ["import_object_graph", "import_signatures"]
