"""Passes on the `tfg` dialect."""
