"""MLIR's textual form."""
