"""Fallback kernels: each op as a short JAX function, in files by family."""
