"""Calling the kernels on arrays. They trust their sizes, so every shape is checked here."""
