"""GraphDefs to `tf_executor` modules."""

from tfbridge.formats.importing.importer import Importer
from tfbridge.formats.importing.options import CustomOp, ImportOptions
from tfbridge.formats.importing.session import Session
from tfbridge.formats.importing.whole_graph import Entry, Feed, import_graph_def

__all__ = ["CustomOp", "Entry", "Feed", "ImportOptions", "Importer", "Session", "import_graph_def"]
