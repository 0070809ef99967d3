"""The former home of `dialects.tf.variables`, which the host executor still imports."""

from tfbridge.dialects.tf.variables import HANDLE

__all__ = ["HANDLE"]
