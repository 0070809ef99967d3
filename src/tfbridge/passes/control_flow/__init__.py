"""Passes on conditionals, loops and calls."""
