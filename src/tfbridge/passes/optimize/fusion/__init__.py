"""Merging neighbouring ops into the fused ones that TensorFlow has kernels for."""
