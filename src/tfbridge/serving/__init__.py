"""A server for TensorFlow Serving's protocol. Only `json_tensors` works without the extra."""
