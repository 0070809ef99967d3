"""Protocol buffers: examples and serialized tensors."""
