"""Ops on pictures and boxes."""
