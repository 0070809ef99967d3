"""The eight-bit ops of TensorFlow 1, whose tensors each come with the range that they span."""
