"""What the NumPy and JAX kernels share: operand checks, geometry, and formulas that suit both.

Nothing here imports JAX. Under `jax.export` a size may be a symbol, so sizes are only compared with
constants or for equality.
"""
