"""Reductions, scans and searches."""
