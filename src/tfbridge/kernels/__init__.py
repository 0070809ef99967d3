"""What each op computes: in `numpy`, for folding and the executor, and in `jax`, for XLA."""
