"""A model's variables, as users see them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from tfbridge.errors import InvalidInput, did_you_mean
from tfbridge.files import PathLike
from tfbridge.ir import Array, TensorType
from tfbridge.runtime.inputs import as_tensor
from tfbridge.runtime.store import Store

if TYPE_CHECKING:
    pass


class Variables(Mapping[str, Array]):
    """The variables that have a value, by name. Reading gives a copy; assigning sets one."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._store.source.variables if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        known = isinstance(name, str) and name in self._store.source.variables
        return known and self._store.type(str(name)) is not None

    def __getitem__(self, name: str) -> Array:
        self._declared(name)
        if (copy := self._store.copy_of(name)) is None:
            raise UnknownName(f"the variable '{name}' has no value yet; assign one first")
        return copy

    def __setitem__(self, name: str, value: Any) -> None:
        self.update({name: value})

    def update(self, values: Mapping[str, Any]) -> None:
        """Sets several at once, or none if any does not fit."""
        arrays = {
            name: as_tensor(value, self._declared(name), f"the variable '{name}'").copy()
            for name, value in values.items()
        }
        with self._store.lock:
            for name, array in arrays.items():
                self._store.write(name, array)

    def save(self, prefix: PathLike) -> None:
        """Writes a checkpoint that TensorFlow restores, under the keys of the model's own."""
        with self._store.lock:
            values = {name: self._store.on_host(name) for name in self}
            arrays = {name: value for name, value in values.items() if value is not None}
            self._store.source.write_variables(prefix, arrays)

    def restore(self, prefix: PathLike) -> None:
        """Sets the variables from a checkpoint of this model, by TensorFlow or by `save`."""
        self.update(self._store.source.read_variables(prefix))

    def _declared(self, name: str) -> TensorType:
        declared = self._store.source.variables
        if name not in declared:
            raise UnknownName(f"the model has no variable '{name}'{did_you_mean(name, declared)}")
        return declared[name].type


class UnknownName(InvalidInput, KeyError):
    """A miss in one of a model's mappings."""

    def __str__(self) -> str:
        return str(self.args[0])
