"""TensorFlow's derivatives, for the ops whose JAX kernels have others. Only `as_jax` loads them."""
