"""The object graph of a TensorFlow 2 SavedModel: what its functions take, capture and return."""
