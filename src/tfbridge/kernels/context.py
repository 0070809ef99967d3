"""What the NumPy kernels of one model share."""

from __future__ import annotations

import copy
import pickle
from collections.abc import Callable, Collection, Hashable
from functools import cached_property
from typing import Any, Protocol, TypeVar

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.errors import Error, InvalidInput
from tfbridge.files import Confinement
from tfbridge.formats.checkpoint import Checkpoint
from tfbridge.formats.variables import Tables
from tfbridge.ir import Array, Operation, from_bytes
from tfbridge.ir.locations import NameLoc
from tfbridge.kernels.cells import Cell

T = TypeVar("T")

TABLE = "table"
"""The key of a table is this and its `shared_name`."""
_NOT_STATE = ("variable", "prints")


class SavedTable(Protocol):
    """What saving and restoring need of a lookup table."""

    is_mutable: bool

    def load(self, keys: Array, values: Array) -> None: ...
    def export(self) -> tuple[Array, Array]: ...


class HostContext:
    """A model's tables and other resources, and its access to variables and files."""

    def __init__(
        self,
        confinement: Confinement,
        read_tables: Callable[[], Tables] = dict,
        new_variable: Callable[[str], Cell] = Cell,
        checks: bool = True,
        threads: int = 1,
    ) -> None:
        self.threads = threads
        self.checks = checks
        """Whether assertions count."""
        self._new_variable = new_variable
        self._confinement = confinement
        self._read_tables = read_tables
        self._resources: dict[Hashable, Any] = {}
        self._restored_tables: dict[str, tuple[Array, Array]] = {}
        self._checkpoints: dict[str, Checkpoint] = {}

    def resource(self, key: Hashable, create: Callable[[], T]) -> T:
        """The model's one object under `key`, such as `(TABLE, shared_name(op))`."""
        if key not in self._resources:
            self._resources.setdefault(key, create())  # Another thread may have been first.
        found: T = self._resources[key]
        return found

    def variable(self, name: str) -> Cell:
        return self.resource(("variable", name), lambda: self._new_variable(name))

    @cached_property
    def _stored_tables(self) -> Tables:
        return self._read_tables()

    def first_contents(self, table: str) -> tuple[Array, Array] | None:
        """The keys and values that a table starts with, if a checkpoint has any."""
        return self._restored_tables.get(table) or self._stored_tables.get(table)

    def _tables(self) -> dict[str, SavedTable]:
        keys = (key for key in self._resources if isinstance(key, tuple) and key[0] == TABLE)
        return {key[1]: self._resources[key] for key in keys}

    def live_tables(self) -> Tables:
        """The contents of the mutable tables that have been used."""
        return {name: table.export() for name, table in self._tables().items() if table.is_mutable}

    def tables(self) -> Tables:
        """The contents of all mutable tables."""
        return {**self._stored_tables, **self._restored_tables, **self.live_tables()}

    def restore_tables(self, contents: Tables) -> None:
        """Sets all, or none if any does not fit."""
        live = self._tables()
        filled = {name: copy.copy(live[name]) for name in contents.keys() & live.keys()}
        for name, table in filled.items():
            try:
                table.load(*contents[name])
            except Invalid as fault:
                raise InvalidInput(f"cannot restore the table '{name}': it {fault}") from None
        for name, (keys, values) in contents.items():
            if name in filled:
                vars(live[name]).update(vars(filled[name]))  # Functions hold on to the object.
            else:
                self._restored_tables[name] = keys.copy(), values.copy()

    def forget_tables(self, names: Collection[str]) -> None:
        """Static ones can then be filled anew."""
        for name, table in self._tables().items():
            if name in names and not table.is_mutable:
                del self._resources[TABLE, name]

    def dump(self) -> bytes:
        """All its state but the variables, for `revive`."""
        resources = {
            key: each
            for key, each in self._resources.items()
            if not (isinstance(key, tuple) and key[0] in _NOT_STATE)
        }
        return pickle.dumps((resources, self._restored_tables))

    def revive(self, dumped: bytes) -> None:
        self._resources, self._restored_tables = pickle.loads(dumped)

    def read_file(self, path: bytes) -> bytes:
        """With `checkpoint`, the only way for a kernel to read a file, which must be allowed."""
        try:
            return self._confinement.read(from_bytes(path))[:]
        except Error as fault:
            raise Invalid(str(fault)) from None

    def checkpoint(self, prefix: str) -> Checkpoint:
        return self._checkpoints.get(prefix) or Checkpoint(prefix, self._confinement.map)

    def offer_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Lets kernels read one that the user has named, wherever it lies."""
        self._checkpoints[str(checkpoint.prefix)] = checkpoint


def shared_name(op: Operation) -> str:
    """The name under which all functions of a model know the resource that `op` makes."""
    if name := op.attributes.get("shared_name"):
        return str(name)
    # An imported node is named after its op type, and in a function as `node@function`.
    nodes = (each.name for each in op.location.walk() if isinstance(each, NameLoc))
    return next((each for each in nodes if not each.endswith(":")), op.location.describe())
