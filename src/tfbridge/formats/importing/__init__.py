"""GraphDefs to `tf_executor` modules."""

from tfbridge.formats.importing.importer import Importer
from tfbridge.formats.importing.options import CustomOp, ImportOptions
from tfbridge.formats.importing.session import Session

__all__ = ["CustomOp", "ImportOptions", "Importer", "Session"]
