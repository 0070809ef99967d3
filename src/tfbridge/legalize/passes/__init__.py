"""The passes that lower `tf` to StableHLO."""
