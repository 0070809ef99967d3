"""What the NumPy kernels of one model share."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import Any, TypeVar

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.errors import Error
from tfbridge.files import Confinement, read_bytes
from tfbridge.ir import Array, Operation, from_bytes
from tfbridge.kernels.cells import Cell

T = TypeVar("T")

Tables = Mapping[str, tuple[Array, Array]]


class HostContext:
    def __init__(
        self,
        confinement: Confinement,
        read_tables: Callable[[], Tables] = dict,
        new_variable: Callable[[str], Cell] = Cell,
        checks: bool = True,
    ) -> None:
        self.checks = checks
        """Whether assertions count."""
        self._new_variable = new_variable
        self._confinement = confinement
        self._read_tables = read_tables
        self._resources: dict[Hashable, Any] = {}

    def resource(self, key: Hashable, create: Callable[[], T]) -> T:
        """The model's one object under `key`, such as `("table", shared_name(op))`."""
        if key not in self._resources:
            self._resources[key] = create()
        found: T = self._resources[key]
        return found

    def variable(self, name: str) -> Cell:
        return self.resource(("variable", name), lambda: self._new_variable(name))

    @cached_property
    def stored_tables(self) -> Tables:
        """The checkpoint's keys and values for each mutable table, by `shared_name`."""
        return self._read_tables()

    def read_file(self, path: bytes) -> bytes:
        """The only way in which a kernel reads a file: it must be one that the model may read."""
        try:
            return read_bytes(self._confinement.admit(from_bytes(path)))
        except Error as fault:
            raise Invalid(str(fault)) from None


def shared_name(op: Operation) -> str:
    """The name under which all functions of a model know the resource that `op` makes."""
    return str(op.attributes.get("shared_name") or op.location.describe())
