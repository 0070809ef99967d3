"""Floats as small integers."""
