"""A model for other tools: as StableHLO, as a JAX function, or as TensorFlow's own files."""
