"""Ops that make, move and pick elements without computing on them."""
