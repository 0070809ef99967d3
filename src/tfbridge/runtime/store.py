"""A model's variables: mapped from its checkpoint until a program needs them on the device."""

from __future__ import annotations

import secrets
import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from tfbridge.compiler.plans import INITIALIZED, RANDOM
from tfbridge.dialects.tf.types import type_of
from tfbridge.errors import Error
from tfbridge.formats.sources import Source
from tfbridge.ir import Array, TensorType

if TYPE_CHECKING:
    import jax

    from tfbridge.runtime.xla import Device


def uninitialized(name: str) -> Error:
    return Error(
        f"the variable '{name}' is read before it has a value; "
        "run its initializer, or set it in model.variables"
    )


class Store:
    """The current values. Hold `lock` from reading any until the program has been dispatched."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.lock = threading.RLock()
        self.version = 0
        """Goes up with every write."""
        self.layout_version = 0
        """Goes up when a variable gets its first value, or another shape."""
        self._written: dict[str, Any] = {}
        self._written_at: dict[str, int] = {}
        self._resident: dict[str, jax.Array] = {}

    def type(self, name: str) -> TensorType | None:
        """None for a variable that has no value."""
        value = self._written.get(name)
        stored = self.source.variables.get(name)
        if value is None and stored and stored.checkpoint_key is not None and stored.type.is_static:
            return stored.type
        value = self.on_host(name) if value is None else value
        return None if value is None else type_of(value)

    def written_at(self, name: str) -> int:
        return self._written_at.get(name, 0)

    def on_host(self, name: str) -> Array | None:
        """A view, which is good only while the lock is held."""
        if name.startswith(INITIALIZED):
            return np.array(self.type(name.removeprefix(INITIALIZED)) is not None)
        if name.startswith(RANDOM) and name not in self._written:
            entropy = secrets.token_bytes(16) if name == RANDOM else bytes(16)
            self._written[name] = np.frombuffer(entropy, np.int64)
        if name in self._written:
            return np.asarray(self._written[name])
        stored = self.source.variables.get(name)
        return stored.read() if stored else None

    def copy_of(self, name: str) -> Array | None:
        with self.lock:
            value = self.on_host(name)
            copy = None if value is None else np.array(value)
        self.release(name)
        return copy

    def written(self) -> dict[str, Array]:
        """Copies of all that is no longer as in the checkpoint, random streams included."""
        with self.lock:
            return {name: np.array(value) for name, value in self._written.items()}

    def on_device(self, name: str, device: Device) -> jax.Array:
        from tfbridge.runtime.xla import lies_on, to_device

        held = self._resident.get(name)
        if held is None or name.startswith(INITIALIZED) or not lies_on(held, device):
            if (value := self.on_host(name)) is None:
                raise uninitialized(name)
            self._resident[name] = to_device(value, device)
            self.release(name)
        return self._resident[name]

    def release(self, name: str) -> None:
        """Lets go of the checkpoint's pages, once a copy has been made of them."""
        if stored := self.source.variables.get(name):
            stored.release()

    def write(self, name: str, value: Any) -> None:
        """Takes over a NumPy or device array."""
        before = self._written.get(name)
        if before is None or before.shape != value.shape:
            self.layout_version += 1
        self.version += 1
        self._written[name], self._written_at[name] = value, self.version
        if isinstance(value, np.ndarray):
            self._resident.pop(name, None)
        else:
            self._resident[name] = value
