"""Ops that move, make or measure the elements of tensors."""
