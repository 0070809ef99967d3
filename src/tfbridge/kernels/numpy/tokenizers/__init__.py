"""The tokenizers of TensorFlow Text."""
