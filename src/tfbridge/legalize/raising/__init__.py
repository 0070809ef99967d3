"""From StableHLO, MHLO and CHLO back to `tf` ops, in files by family."""
