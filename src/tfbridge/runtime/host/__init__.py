"""Running on the host what XLA cannot compile."""
