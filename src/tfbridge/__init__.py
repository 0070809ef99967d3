"""TensorFlow's MLIR compiler, in Python, without TensorFlow."""

import importlib
from typing import TYPE_CHECKING, Any

from tfbridge.errors import Error, InvalidInput, Unsupported
from tfbridge.gc_pause import paused_gc

if TYPE_CHECKING:
    from tfbridge.dialects.tf.calling import Const
    from tfbridge.kernels.jax_registry import check
    from tfbridge.kernels.user_registry import kernel
    from tfbridge.model import Model, Signature, load
    from tfbridge.runtime.composites import Ragged, Sparse
    from tfbridge.runtime.replicas.devices import join

__version__ = "0.1.0"
__all__ = [
    "Const",
    "Error",
    "InvalidInput",
    "Model",
    "Ragged",
    "Signature",
    "Sparse",
    "Unsupported",
    "check",
    "join",
    "kernel",
    "load",
]

# Loaded on first use, so that each command pays only for what it needs.
_HOMES = {
    "Const": "dialects.tf.calling",
    "check": "kernels.jax_registry",
    "kernel": "kernels.user_registry",
    "Model": "model",
    "Signature": "model",
    "load": "model",
    "Ragged": "runtime.composites",
    "Sparse": "runtime.composites",
    "join": "runtime.replicas.devices",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    with paused_gc(lasting=True):
        home = importlib.import_module(f"{__name__}.{_HOMES[name]}")
    globals()[name] = getattr(home, name)
    return globals()[name]
