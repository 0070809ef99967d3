"""The model's own variables, as the executor sees them."""

import numpy as np

from tfbridge.ir import Array
from tfbridge.kernels.cells import Cell
from tfbridge.runtime.store import Store


class StoredCell(Cell):
    """One of the model's variables, which clusters and other functions also use."""

    def __init__(self, name: str, store: Store) -> None:
        super().__init__(name)
        self._store = store
        self._read_at = -1

    def peek(self) -> Array | None:
        written_at = self._store.written_at(self.name)
        if self._value is None or self._read_at != written_at:
            value = self._store.on_host(self.name)
            self._value = None if value is None else np.require(value, requirements="A")
            self._read_at = written_at
            if self._value is not None:
                self._value.flags.writeable = False
        return self._value

    def write(self, value: Array) -> None:
        self._store.write(self.name, np.array(value))  # It may be the caller's own array.
