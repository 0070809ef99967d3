"""Running some ops of a cluster on its host."""
