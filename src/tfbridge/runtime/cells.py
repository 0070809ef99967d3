"""The model's own variables, as the executor sees them."""

import weakref
from typing import Any

import numpy as np

from tfbridge.ir import Array
from tfbridge.kernels.cells import Cell
from tfbridge.runtime.store import Store

_device_arrays: dict[int, Any] = {}
"""Behind each live result of `host_view`, by its `id`."""


def host_view(device_array: Any, contents: Array) -> Array:
    """It is read-only. A variable that is given it takes the device's array, with no copy."""
    view = contents.view()
    _device_arrays[id(view)] = device_array
    weakref.finalize(view, _device_arrays.pop, id(view))
    return view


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
        on_device = _device_arrays.get(id(value))
        # Any other may be the caller's own array.
        self._store.write(self.name, np.array(value) if on_device is None else on_device)
