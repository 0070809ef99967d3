"""Forms that XLA's CPU backend runs faster than the plain ones."""
