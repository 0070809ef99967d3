"""Stateless random numbers, from the same stream as the JAX kernels'."""
