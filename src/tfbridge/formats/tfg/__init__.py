"""GraphDefs to and from the `tfg` dialect, node for node."""

from tfbridge.formats.tfg.exporter import export_tfg
from tfbridge.formats.tfg.importer import import_tfg

__all__ = ["export_tfg", "import_tfg"]
