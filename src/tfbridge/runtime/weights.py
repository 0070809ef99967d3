"""The arguments of programs that are no inputs: variables, large constants, and derived weights."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from tfbridge import forks
from tfbridge.analysis.weights import CONSTANT
from tfbridge.compiler.plans import INITIALIZED, Argument
from tfbridge.ir import Array, Value
from tfbridge.runtime.host_memory import aligned_copy
from tfbridge.runtime.preparation import Preparation
from tfbridge.runtime.store import Store, uninitialized

# For less, handing the interpreter's lock to and fro costs what another thread gains.
_LEAST_SHARED_BYTES = 1 << 19
_MOST_THREADS = 4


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


@dataclass
class _Batch:
    """What the weights that are worked out together share."""

    preparation: Preparation
    version: int
    """The store's, before any of them was read."""
    shared: dict[Value, Array] = field(default_factory=dict)


class Weights:
    """Shared by all programs of a model in both tiers, so that none costs a second copy."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._constants: dict[str, Array] = {}
        self._on_host: dict[str, _Prepared] = {}
        self._on_device: dict[str, _Prepared] = {}
        self.after_fork()
        forks.reset_after_fork(self)

    def after_fork(self) -> None:
        self._locks: dict[str, threading.RLock] = {}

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
        arguments: Sequence[Argument],
        preparation: Preparation,
        places: Iterable[Place | None],
        threads: int = 1,
    ) -> list[Any]:
        """The value of each argument but the inputs. The place None is the general tier's."""
        batch = _Batch(preparation, self.store.version)
        wanted = [
            (each, place)
            for each, place in zip(arguments, places, strict=False)
            if each.kind in ("derived", "weight", "state")
        ]
        jobs = [partial(self._fetch, each, place, batch) for each, place in wanted]
        if threads == 1:
            return [job() for job in jobs]
        sizes = (self._bytes_to_make(each, preparation) for each, _ in wanted)
        large = [job for job, size in zip(jobs, sizes, strict=True) if size >= _LEAST_SHARED_BYTES]
        with _helping(large, min(threads, _MOST_THREADS, len(large)) - 1):
            return [job() for job in jobs]

    def _bytes_to_make(self, argument: Argument, preparation: Preparation) -> int:
        if argument.name in self._on_host:
            return 0
        if argument.kind == "derived":
            type = preparation.type(argument.name)
        elif stored := self.store.source.variables.get(argument.name):
            type = stored.type
        else:
            return 0
        return type.size * type.dtype.itemsize if type.is_static else 0

    def _fetch(self, argument: Argument, place: Place | None, batch: _Batch) -> Any:
        name, preparation = argument.name, batch.preparation
        if argument.kind == "derived":
            compute = partial(preparation.compute, name, self.on_host, batch.shared)
            return self._placed(name, compute, partial(preparation.inputs, name), place, batch)
        if (written := self.store.last_written(name)) is not None:
            if place is None:
                return np.asarray(written)
            if place.holds(written):
                return written
        if name.startswith(INITIALIZED):  # No version tells when it changes.
            return place.put(aligned_copy(self.on_host(name))) if place else self.on_host(name)
        return self._placed(name, partial(self.on_host, name), lambda: [name], place, batch)

    def _placed(
        self,
        key: str,
        compute: Callable[[], Array],
        sources: Callable[[], list[str]],
        place: Place | None,
        batch: _Batch,
    ) -> Any:
        """`compute` runs again once one of the `sources` has been written."""
        with self._locks.get(key) or self._locks.setdefault(key, threading.RLock()):
            if place and (held := self._current(self._on_device, key)) and place.holds(held.value):
                return held.value
            held = self._current(self._on_host, key)
            if held and not place:
                return held.value
            names = list(held.versions) if held else sources()
            release = partial(self.store.release, *names)
            if not held:
                # A write since the batch began leaves the value stale.
                versions = {name: min(self.store.written_at(name), batch.version) for name in names}
                held = _Prepared(array := compute(), versions)
                if place is None or place.shares_host_memory:
                    held = self._on_host[key] = held._replace(value=aligned_copy(array, release))
            if place:
                held = self._on_device[key] = held._replace(value=place.put(held.value))
            release()
            return held.value

    def _current(self, table: Mapping[str, _Prepared], key: str) -> _Prepared | None:
        held = table.get(key)
        if held and all(self.store.written_at(name) == at for name, at in held.versions.items()):
            return held
        return None


@contextlib.contextmanager
def _helping(jobs: list[partial[Any]], threads: int) -> Iterator[None]:
    """Other threads do jobs ahead of the block, from the last. Their results are kept for it."""

    def work() -> None:
        with contextlib.suppress(Exception):  # No job is left, or the block will meet the fault.
            while True:
                jobs.pop()()

    helpers = []
    try:
        with contextlib.suppress(RuntimeError):  # There may be no thread to be had.
            for _ in range(threads):
                (helper := threading.Thread(target=work, name="tfbridge-weights")).start()
                helpers.append(helper)
        yield
    finally:
        jobs.clear()
        for helper in helpers:
            helper.join()


class Resident:
    """One program's arguments that are no inputs, kept ready until a variable is written."""

    def __init__(
        self,
        weights: Weights,
        arguments: Sequence[Argument],
        preparation: Preparation,
        places: Sequence[Place | None],
        threads: int = 1,
    ) -> None:
        """So many `threads` share the work the first time."""
        self._threads = threads
        self._store = weights.store
        self._fetch = partial(weights.resident, arguments, preparation, places)
        self._held: tuple[int, list[Any]] = -1, []

    def current(self) -> list[Any]:
        version, values = self._held
        if version != (latest := self._store.version):
            values = self._fetch(self._threads if version < 0 else 1)
            self._held = latest, values
        return values
