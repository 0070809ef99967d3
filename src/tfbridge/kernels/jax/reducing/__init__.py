"""Combining many elements into few."""
