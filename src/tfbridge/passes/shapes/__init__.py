"""Shape inference. The rules for single ops live with their dialect."""
