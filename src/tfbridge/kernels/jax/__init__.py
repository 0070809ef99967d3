"""Fallback kernels: each op's meaning in JAX, in folders by family, beside what they share."""
