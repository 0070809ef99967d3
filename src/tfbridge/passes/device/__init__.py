"""Forming and dissolving the ops that say where work runs."""
