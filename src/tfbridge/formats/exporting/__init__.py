"""`tf_executor` modules to GraphDefs."""

from tfbridge.formats.exporting.exporter import export_graph_def

__all__ = ["export_graph_def"]
