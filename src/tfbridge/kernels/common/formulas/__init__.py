"""Kernels written once, on the array API, that serve as both an op's NumPy and JAX kernel."""
