"""A model's variables, as users see them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

from tfbridge.dialects.tf.spelling import spell_type
from tfbridge.errors import InvalidInput, did_you_mean, first_few, plural
from tfbridge.files import PathLike
from tfbridge.formats.checkpoint import Checkpoint
from tfbridge.formats.variables import Entries, Tables
from tfbridge.ir import Array, TensorType
from tfbridge.kernels.context import HostContext
from tfbridge.runtime.inputs import as_tensor
from tfbridge.runtime.saver import Scratch, State, computed_state, saved_entries
from tfbridge.runtime.startup import Failures
from tfbridge.runtime.store import Store


class Variables(Mapping[str, Array]):
    """The variables that have a value, by name. Reading gives a copy; assigning sets one."""

    def __init__(self, store: Store, host: HostContext, failures: Failures) -> None:
        self._store = store
        self._host = host
        self._failures = failures

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._store.source.variables if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str) or name in self._failures.of_resources:
            return False
        return name in self._store.source.variables and self._store.type(name) is not None

    def __getitem__(self, name: str) -> Array:
        self._declared(name)
        self._failures.check([name])
        if (copy := self._store.copy_of(name)) is None:
            raise UnknownName(f"the variable '{name}' has no value yet; assign one first")
        return copy

    def __repr__(self) -> str:
        types = {name: type for name in self if (type := self._store.type(name))}
        elements = sum(math.prod(size or 0 for size in t.shape or ()) for t in types.values())
        listed = first_few([f"{name}: {spell_type(type)}" for name, type in types.items()], 5)
        counts = f"{plural(len(types), 'variable')}, {elements:,} elements"
        return f"<{counts}: {listed}>" if types else "<0 variables>"

    @property
    def trainable(self) -> tuple[str, ...]:
        """The names of those that TensorFlow would train."""
        return tuple(self._store.source.trainable)

    def __setitem__(self, name: str, value: Any) -> None:
        self.update({name: value})

    def update(self, values: Mapping[str, Any]) -> None:
        """Sets several at once, or none if any does not fit."""
        self._set(values, {})

    def _set(self, values: Mapping[str, Any], tables: Tables) -> None:
        arrays = {
            name: as_tensor(value, self._declared(name), f"the variable '{name}'").copy()
            for name, value in values.items()
        }
        with self._store.lock:
            self._host.restore_tables(tables)
            for name, array in arrays.items():
                self._store.write(name, array)
            self._failures.forget([*arrays, *tables])

    def state(self) -> State:
        """Views of the variables and the mutable tables, all of one moment."""
        with self._store.lock:
            values = {name: self._store.on_host(name) for name in self}
            arrays = {name: value for name, value in values.items() if value is not None}
            return State(arrays, self._host.tables())

    def save(self, prefix: PathLike) -> None:
        """Writes a checkpoint of variables and mutable tables, which TensorFlow restores."""
        source = self._store.source
        with self._store.lock:
            arrays, tables = self.state()
            saved: Entries = ()
            if source.saver and source.saver.computes_tensors:
                self._failures.check(source.saver.computed)
                saved = saved_entries(source, Scratch(source, arrays.get, lambda: tables))
            source.write_checkpoint(prefix, arrays, tables, saved)

    def restore(self, prefix: PathLike) -> None:
        """Sets variables and tables from a checkpoint of this model, by TensorFlow or by `save`."""
        source, checkpoint = self._store.source, Checkpoint(prefix)
        values, tables = source.read_variables(checkpoint), source.read_tables(checkpoint)
        with self._store.lock:
            if source.saver and source.saver.computes_tensors:
                scratch = Scratch(source, self._store.copy_of, self._host.tables)
                computed = computed_state(source, checkpoint, scratch)
                values, tables = {**computed.variables, **values}, {**computed.tables, **tables}
            self._set(values, tables)

    def _declared(self, name: str) -> TensorType:
        declared = self._store.source.variables
        if name not in declared:
            raise UnknownName(f"the model has no variable '{name}'{did_you_mean(name, declared)}")
        return declared[name].type


class UnknownName(InvalidInput, KeyError):
    """A miss in one of a model's mappings."""

    def __str__(self) -> str:
        return str(self.args[0])
