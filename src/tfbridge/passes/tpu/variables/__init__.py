"""How a TPU computation reads and writes its variables."""
