"""The arguments of programs that are no inputs: variables, large constants, and derived weights."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from tfbridge.analysis.weights import CONSTANT
from tfbridge.compiler.plans import INITIALIZED, Argument
from tfbridge.forks import Mutex
from tfbridge.ir import Array, Value
from tfbridge.runtime.preparation import Preparation
from tfbridge.runtime.store import Store, uninitialized

ALIGNMENT = 64
"""A cache line. XLA takes over a host buffer with this alignment, and would copy any other."""


def aligned_empty(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    room = np.empty(size + ALIGNMENT, np.uint8)
    start = -room.ctypes.data % ALIGNMENT
    return room[start : start + size].view(dtype).reshape(shape)


def aligned_copy(array: Array) -> Array:
    """It is read-only."""
    copy = (
        np.empty_like(array) if array.dtype == object else aligned_empty(array.shape, array.dtype)
    )
    copy[...] = array
    copy.flags.writeable = False
    return copy


class Place(Protocol):
    """Where a program wants an argument: on a device, or sharded over several."""

    @property
    def shares_host_memory(self) -> bool: ...
    def holds(self, array: Any) -> bool: ...
    def put(self, array: Array) -> Any:
        """It takes `array` over if it shares the host's memory."""


class _Prepared(NamedTuple):
    """A value, with the versions of the variables that it comes from."""

    value: Any
    versions: Mapping[str, int]


class Weights:
    """Shared by all programs of a model in both tiers, so that none costs a second copy."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._constants: dict[str, Array] = {}
        self._on_host: dict[str, _Prepared] = {}
        self._on_device: dict[str, _Prepared] = {}
        self._mutex = Mutex()

    def has_constants(self, names: Iterable[str]) -> bool:
        return all(name in self._constants for name in names)

    def add_constants(self, constants: Mapping[str, Array]) -> None:
        for name, array in constants.items():
            self._constants.setdefault(name, array)

    def on_host(self, name: str) -> Array:
        value = self._constants[name] if name.startswith(CONSTANT) else self.store.on_host(name)
        if value is None:
            raise uninitialized(name)
        return value

    def resident(
        self,
        arguments: Iterable[Argument],
        preparation: Preparation,
        places: Iterable[Place | None],
    ) -> list[Any]:
        """The value of each argument but the inputs. The place None is the general tier's."""
        shared: dict[Value, Array] = {}
        values = []
        for each, place in zip(arguments, places, strict=False):
            if each.kind == "derived":
                values.append(self._derived(each.name, preparation, place, shared))
            elif each.kind in ("weight", "state"):
                values.append(self._stored(each.name, place))
        return values

    def _stored(self, name: str, place: Place | None) -> Any:
        if (written := self.store.last_written(name)) is not None:
            if place is None:
                return np.asarray(written)
            if place.holds(written):
                return written
        if name.startswith(INITIALIZED):  # No version tells when it changes.
            return place.put(aligned_copy(self.on_host(name))) if place else self.on_host(name)
        return self._placed(name, partial(self.on_host, name), lambda: [name], place)

    def _derived(
        self, key: str, preparation: Preparation, place: Place | None, shared: dict[Value, Array]
    ) -> Any:
        compute = partial(preparation.compute, key, self.on_host, shared)
        return self._placed(key, compute, partial(preparation.inputs, key), place)

    def _placed(
        self,
        key: str,
        compute: Callable[[], Array],
        sources: Callable[[], list[str]],
        place: Place | None,
    ) -> Any:
        """`compute` runs again once one of the `sources` has been written."""
        with self._mutex.lock:
            if place and (held := self._current(self._on_device, key)) and place.holds(held.value):
                return held.value
            if not (held := self._current(self._on_host, key)):
                # The versions come first, so that a write meanwhile leaves the value stale.
                names = sources()
                versions = {name: self.store.written_at(name) for name in names}
                held = _Prepared(array := compute(), versions)
                if place is None or place.shares_host_memory:
                    held = self._on_host[key] = held._replace(value=aligned_copy(array))
            if place:
                held = self._on_device[key] = held._replace(value=place.put(held.value))
            for name in held.versions:
                self.store.release(name)
            return held.value

    def _current(self, table: Mapping[str, _Prepared], key: str) -> _Prepared | None:
        held = table.get(key)
        if held and all(self.store.written_at(name) == at for name, at in held.versions.items()):
            return held
        return None


class Resident:
    """One program's arguments that are no inputs, kept ready until a variable is written."""

    def __init__(
        self,
        weights: Weights,
        arguments: Sequence[Argument],
        preparation: Preparation,
        places: Sequence[Place | None],
    ) -> None:
        self._store = weights.store
        self._fetch = partial(weights.resident, arguments, preparation, places)
        self._held: tuple[int, list[Any]] = -1, []

    def current(self) -> list[Any]:
        version, values = self._held
        if version != (latest := self._store.version):
            values = self._fetch()
            self._held = latest, values
        return values
