"""TensorFlow's MLIR compiler, in Python, without TensorFlow."""

from tfbridge.errors import Error

__version__ = "0.1.0"
__all__ = ["Error"]
