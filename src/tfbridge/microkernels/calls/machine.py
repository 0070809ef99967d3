"""The kernels as Python sees them, and the thread pools that they run on."""

import ctypes
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, cast

import numpy as np

from tfbridge.ir import Array
from tfbridge.microkernels.calls.buffers import local
from tfbridge.microkernels.interface import CACHE_LINE, LAUNCH, PoolState, Work
from tfbridge.microkernels.linking import ObjectFile, address_of

PLANS = 1024
"""How many plans, each for one set of shapes, are kept of each kind of call."""

_Launcher = Callable[[tuple[Array, ...]], None]
# Of the shares that are worth a thread: some tens of microseconds.
_LEAST_SHARES_WITHOUT_THE_GIL = 16


@dataclass(frozen=True)
class Machine:
    """Where kernels run."""

    vector_bits: int
    threads: int
    """At most so many compute in one call, the caller included."""
    object_file: ObjectFile = field(compare=False)


class Launch(NamedTuple):
    """Called with buffers that suit the schedule, it runs a kernel."""

    function: _Launcher
    target: Array
    schedule: Array
    seats: int
    """How many threads may take part."""

    def __call__(self, *buffers: Array) -> None:
        if recorder := local.recorder:
            recorder.note_launch(self, buffers)
        self.function((self.target, self.schedule, *buffers))


def launch_of(kernel: str, schedule: Sequence[int] | Array, machine: Machine) -> Launch:
    short, long, target = entry_points(kernel, machine)
    units, least_units, most_threads = schedule[: len(Work._fields)]
    is_long = least_units == 1 or units >= least_units * _LEAST_SHARES_WITHOUT_THE_GIL
    seats = max(min(most_threads, machine.threads), 1)
    return Launch(long if is_long else short, target, np.asarray(schedule, np.int64), seats)


def replay_of(commands: Sequence[int], like: Launch) -> Launch:
    """On the pool of another launch. It lets go of the GIL."""
    launcher = ctypes.cast(cast(Any, like.function), ctypes.CFUNCTYPE(None, ctypes.py_object))
    target = np.array([0, *like.target[1:]], np.int64)
    return Launch(cast(_Launcher, launcher), target, np.array([*commands, 0], np.int64), 1)


@cache
def entry_points(kernel: str, machine: Machine) -> tuple[_Launcher, _Launcher, Array]:
    """The launcher as it keeps the GIL and as it lets go of it, and the target."""
    launcher, address = (
        address_of(each, machine.vector_bits, machine.object_file) for each in (LAUNCH, kernel)
    )
    target = np.array([address, _pool(machine.threads), machine.threads], np.int64)
    short, long = (kind(None, ctypes.py_object) for kind in (ctypes.PYFUNCTYPE, ctypes.CFUNCTYPE))
    return short(launcher), long(launcher), target


@cache
def _pool(threads: int) -> int:
    """The address of its state, which is never freed, since the workers outlive Python."""
    size = (len(PoolState()) + threads) * CACHE_LINE
    allocate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)
    address: int | None = allocate(("aligned_alloc", ctypes.CDLL(None)))(CACHE_LINE, size)
    if address is None:
        raise MemoryError
    ctypes.memset(address, 0, size)
    os.register_at_fork(after_in_child=lambda: ctypes.memset(address, 0, size))
    return address
