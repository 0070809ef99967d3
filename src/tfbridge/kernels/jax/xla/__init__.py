"""The ops that stand for XLA's own instructions."""
