"""Files, printing and the clock."""
