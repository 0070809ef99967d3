"""The TPU programs of a module: their keys, where their executions meet, and their channels."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple, Protocol

import numpy as np

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.devices import DeviceName, parse_device
from tfbridge.errors import Unsupported, plural
from tfbridge.executor.tasks import DEVICES, Coroutine, Rendezvous, current_task
from tfbridge.ir import Array, Operation
from tfbridge.kernels.cells import Cell

ELSEWHERE = object()
"""Sent to the host of a replica that another process runs."""

type_key = attrgetter("dtype", "shape")
_parsed = lru_cache(maxsize=1024)(parse_device)


class ServedElsewhere(Unsupported):
    """Ends the host's part of a replica in all processes but the replica's own."""


class Channel(NamedTuple):
    """The key of a queue between one replica and its host."""

    address: Hashable
    key: str
    to_host: bool


class Execution(NamedTuple):
    """One core's part in a run of a program."""

    replica: int | None
    """None if only the order of the devices tells."""
    device: DeviceName
    operands: Sequence[Array]
    origins: Mapping[int, Cell]
    """The variables that operands were read from."""
    unused: frozenset[int]
    """The program's results that nothing takes from this core. They may come as anything."""


class Runnable(Protocol):
    """A program for all its replicas and cores at once."""

    replicas: int
    cores: int

    def run(
        self, executions: Sequence[Sequence[Execution]], addresses: Sequence[Hashable]
    ) -> Sequence[Sequence[Array]]:
        """From a row of cores for each replica, to the results of each core of each in turn."""


def device_of(name: str) -> DeviceName:
    """In the current replica, if the name is an alias."""
    if (replica := current_task().replica) and name in replica.replicate.devices:
        name = replica.replicate.devices[name][replica.number]
    return _parsed(name) or DeviceName()


class _Arrival(NamedTuple):
    """An execution that waits, and the key under which it will get its results."""

    core: int
    execution: Execution
    ticket: Hashable


class Program(NamedTuple):
    """What a key stands for."""

    name: bytes
    runnable: Runnable

    def address(self, task: int | None, ordinal: int) -> Hashable:
        """Of a replica's first core. An only replica answers to any ordinal."""
        return (self.name, task or 0, ordinal) if self.runnable.replicas > 1 else self.name


class Programs:
    """Those that the compile ops of one executor have made."""

    def __init__(self, build: Callable[[Operation], Runnable] | None = None) -> None:
        self._build = build
        self._programs: dict[bytes, Program] = {}
        self._lock = threading.Lock()

    def keys_for(self, op: Operation) -> list[Array]:
        """For each core of a compile op's program."""
        if self._build is None:
            raise op.error("runs only in a function of a loaded model")
        runnable = self._build(op)
        with self._lock:
            name = b"program%d" % len(self._programs)
            self._programs[name] = Program(name, runnable)
        return [np.array([name, b"%d" % core, b""], object) for core in range(runnable.cores)]

    def find(self, key: Array) -> tuple[Program, int]:
        """With the core."""
        if key.shape != (3,) or (program := self._programs.get(key[0])) is None:
            raise Invalid("has a key that no compile op of this function gave")
        return program, int(key[1])

    def execute(self, key: Array, execution: Execution) -> Coroutine[Sequence[Array]]:
        """Waits for the other replicas and cores."""
        (program, core), rendezvous = self.find(key), current_task().rendezvous
        ticket, runnable = object(), program.runnable
        if runnable.replicas == runnable.cores == 1:
            yield DEVICES
            return runnable.run([[execution]], [program.address(0, 0)])[0]
        arrivals = rendezvous.meetings.setdefault(program.name, [])
        arrivals.append(_Arrival(core, execution, ticket))
        if len(arrivals) == runnable.replicas * runnable.cores:
            del rendezvous.meetings[program.name]
            rows = _in_rows(arrivals, runnable)
            yield DEVICES
            _run(program, rows, rendezvous)
        try:
            results: Sequence[Array] = yield ticket
        except Invalid:
            if len(arrivals) == runnable.replicas * runnable.cores:
                raise
            wanted = f"{plural(runnable.replicas, 'replica')} of {plural(runnable.cores, 'core')}"
            raise Invalid(f"waits in vain for the rest of its program's {wanted}") from None
        return results


def _in_rows(arrivals: Sequence[_Arrival], runnable: Runnable) -> list[Sequence[_Arrival]]:
    def rank(arrival: _Arrival) -> tuple[int, int, int]:
        replica, device, *_ = arrival.execution
        return replica or 0, device.task or 0, device.id or 0

    columns = [
        sorted((each for each in arrivals if each.core == core), key=rank)
        for core in range(runnable.cores)
    ]
    if any(len(set(map(rank, column))) != runnable.replicas for column in columns):
        raise Invalid("needs one execution on a device of its own for each core of each replica")
    return list(zip(*columns, strict=True))


def _run(program: Program, rows: Sequence[Sequence[_Arrival]], rendezvous: Rendezvous) -> None:
    devices = [row[0].execution.device for row in rows]
    addresses = [
        program.address(each.task, number if each.id is None else each.id)
        for number, each in enumerate(devices)
    ]
    results = program.runnable.run([[each.execution for each in row] for row in rows], addresses)
    for arrival, own in zip((each for row in rows for each in row), results, strict=True):
        rendezvous.put(arrival.ticket, own)
