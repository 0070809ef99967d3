"""Variables as the host sees them. A handle or a reference is a scalar tensor that holds one."""

from collections.abc import Callable

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Array
from tfbridge.runtime.variables import Store


class Cell:
    """A variable that lives only as long as its handle."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._value: Array | None = None

    def peek(self) -> Array | None:
        return self._value

    def read(self) -> Array:
        if (value := self.peek()) is None:
            raise Invalid(
                f"reads the variable '{self.name}' before it has a value; "
                "run its initializer, or set it in model.variables"
            )
        return value

    def write(self, value: Array) -> None:
        self._value = value


class StoredCell(Cell):
    """One of the model's variables, which clusters and other functions also use."""

    def __init__(self, name: str, store: Store, initialize: Callable[[], None]) -> None:
        super().__init__(name)
        self._store = store
        self._initialize = initialize
        self._read_at = -1

    def peek(self) -> Array | None:
        written_at = self._store.written_at(self.name)
        if self._value is None or self._read_at != written_at:
            value = self._store.on_host(self.name)
            # A program may reuse the buffer that it wrote. A checkpoint stays mapped.
            self._value = np.array(value) if written_at else value
            self._read_at = written_at
        return self._value

    def read(self) -> Array:
        if self.peek() is None:
            self._initialize()
        return super().read()

    def write(self, value: Array) -> None:
        self._value = np.array(value)  # It may be the caller's own array.
        self._store.write(self.name, self._value)
        self._read_at = self._store.written_at(self.name)


def dereferenced(tensor: Array) -> Array:
    """The value of a reference variable. Any other tensor is its own value."""
    held = tensor.item() if tensor.dtype == object and not tensor.ndim else None
    return held.read() if isinstance(held, Cell) else tensor
