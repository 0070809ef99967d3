"""Passes on variables, stacks, lists and saved-model state."""
