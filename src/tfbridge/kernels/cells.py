"""Variables as the host sees them. A handle or a reference is a scalar tensor that holds one."""

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Array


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


def dereferenced(tensor: Array) -> Array:
    """The value of a reference variable. Any other tensor is its own value."""
    held = tensor.item() if tensor.dtype == object and not tensor.ndim else None
    return held.read() if isinstance(held, Cell) else tensor
