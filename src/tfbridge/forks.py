"""What a forked child must not inherit: held locks, and XLA, whose threads stay behind."""

import os
import sys
import threading
import weakref
from pathlib import Path
from typing import Protocol

from tfbridge.errors import Unsupported

_XLA_THREAD = "tf_XLA"
_THREADS = Path("/proc/self/task")


class Resettable(Protocol):
    """An object that other threads may be in the middle of using when the process forks."""

    def after_fork(self) -> None:
        """Runs in the child, in which those threads do not exist."""


_resettables = weakref.WeakSet[Resettable]()
_had_xla = _xla_is_lost = False


def reset_after_fork(each: Resettable) -> None:
    _resettables.add(each)


class Mutex:
    """A reentrant lock that is free in a forked child."""

    def __init__(self) -> None:
        self.after_fork()
        reset_after_fork(self)

    def after_fork(self) -> None:
        self.lock = threading.RLock()


def xla_is_lost() -> bool:
    """Whether this process was forked from one in which XLA had started."""
    return _xla_is_lost


def lose_xla() -> None:
    global _xla_is_lost
    _xla_is_lost = True


def lost_xla_error(need: str) -> Unsupported:
    """Work that is given to XLA in such a process would wait for ever."""
    return Unsupported(
        f"{need}, and XLA does not survive a fork; start the workers with 'spawn' or "
        "'forkserver', or fork before the first call or warm_up"
    )


def _xla_has_threads() -> bool:
    """JAX has no public way to ask. Where threads cannot be listed, its import has to tell."""
    if "jax" not in sys.modules:
        return False
    try:
        return any(
            (each / "comm").read_text().startswith(_XLA_THREAD) for each in _THREADS.iterdir()
        )
    except OSError:
        return True


def _before_fork() -> None:
    global _had_xla
    _had_xla = _xla_has_threads()


def _in_child() -> None:
    if _had_xla:
        lose_xla()
    for each in list(_resettables):
        each.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
