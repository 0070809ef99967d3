"""The state of a model: the current value of each variable, which both tiers share."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from tfbridge import forks
from tfbridge.compiler.plans import INITIALIZED, RANDOM
from tfbridge.dialects.tf.types import type_of
from tfbridge.errors import InvalidInput
from tfbridge.formats.sources import Source
from tfbridge.ir import Array, TensorType
from tfbridge.runtime.locks import ReadWriteLock


def uninitialized(name: str) -> InvalidInput:
    return InvalidInput(
        f"the variable '{name}' is read before it has a value; "
        "run its initializer, or set it in model.variables"
    )


class Store:
    """The values of the variables. A value never changes: a write puts another in its place.

    A call holds `lock.shared` if it only reads state, and else enters `transaction`.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        self.lock = ReadWriteLock()
        self.transaction = _Transaction(self)
        self.version = 0
        """Goes up with every write."""
        self.layout_version = 0
        """Goes up when a variable gains or loses its value, or gets another shape."""
        self._written: dict[str, Any] = {}
        self._written_at: dict[str, int] = {}
        forks.reset_after_fork(self)

    def after_fork(self) -> None:
        self.lock.after_fork()
        if self.lock.writer is None:
            self.transaction.abandon()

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

    def last_written(self, name: str) -> Any:
        """The NumPy or device array that `write` was last given, or else None."""
        return self._written.get(name)

    def on_host(self, name: str) -> Array | None:
        """A view, which must not be written to."""
        if name.startswith(INITIALIZED):
            return np.array(self.type(name.removeprefix(INITIALIZED)) is not None)
        if name.startswith(RANDOM) and name not in self._written:
            entropy = os.urandom(16) if name == RANDOM else bytes(16)
            self._written.setdefault(name, np.frombuffer(entropy, np.int64))
        if (value := self._written.get(name)) is not None:
            return np.asarray(value)
        stored = self.source.variables.get(name)
        return stored.read() if stored else None

    def copy_of(self, name: str) -> Array | None:
        with self.lock.shared:
            value = self.on_host(name)
        copy = None if value is None else np.array(value)
        self.release(name)
        return copy

    def written(self) -> dict[str, Array]:
        """Copies of all that is no longer as in the checkpoint, random streams included."""
        with self.lock:
            return {name: np.array(value) for name, value in self._written.items()}

    def release(self, *names: str) -> None:
        """Lets go of the checkpoint's pages, once a copy has been made of them."""
        for stored in filter(None, map(self.source.variables.get, names)):
            stored.release()

    def write(self, name: str, value: Any) -> None:
        """Takes over a NumPy array, or a device array that is ready. None undoes all writes."""
        before = self._written.get(name)
        self.transaction.record(name, before)
        known = self.type(name) if before is None else before
        changes_layout = value is None or known is None or known.shape != value.shape
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
        if value is None:
            self._written.pop(name, None)
        else:
            self._written[name] = value
        # The counts go up last: whoever reads them before the value, with no lock, errs safely.
        self._written_at[name] = self.version + 1
        self.layout_version += changes_layout
        self.version += 1


class _Transaction:
    """Holds the store's lock, and undoes the writes of a block that fails or is interrupted."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._undo_logs: list[dict[str, Any]] = []

    def record(self, name: str, before: Any) -> None:
        for log in self._undo_logs:
            log.setdefault(name, before)

    def __enter__(self) -> None:
        self._store.lock.__enter__()
        self._undo_logs.append({})

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        try:
            log = self._undo_logs.pop()
            if kind is not None:
                self._undo(log)
        finally:
            self._store.lock.__exit__(None, None, None)

    def abandon(self) -> None:
        while self._undo_logs:
            self._undo(self._undo_logs.pop())

    def _undo(self, log: dict[str, Any]) -> None:
        for name, before in log.items():
            self._store.write(name, before)
