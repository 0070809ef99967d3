"""How many threads may compute, and holding other libraries to that."""

import contextlib
import math
import os
import threading
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from tfbridge import forks

_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
_XLA_POOL = "PJRT_NPROC"


def usable_cores() -> int:
    """Those that the process may run on. Other libraries start a thread for each."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def default_threads() -> int:
    return min([usable_cores(), *_quotas()])


def _quotas() -> Iterator[int]:
    """Of the process's control group and those above it, in whole cores."""
    with contextlib.suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
                group = Path(path.lstrip("/"))
                for each in (group, *group.parents):
                    yield from _quota([_CGROUPS / controllers / each / name for name in names])


def _quota(files: list[Path]) -> Iterator[int]:
    with contextlib.suppress(OSError):
        quota, period = (word for file in files for word in file.read_text().split())
        if quota.isdecimal():
            yield max(math.ceil(int(quota) / int(period)), 1)


@contextlib.contextmanager
def xla_pool_of(threads: int) -> Iterator[None]:
    """XLA has one pool for the process. It is sized if XLA starts inside this block."""
    if threads >= usable_cores() or _XLA_POOL in os.environ:
        yield
        return
    os.environ[_XLA_POOL] = str(threads)
    try:
        yield
    finally:
        os.environ.pop(_XLA_POOL, None)


@cache
def _blas() -> Any:
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """BLAS too has one pool. It is as small as any call under way asks, and then as it was."""

    def __init__(self) -> None:
        self._original: Any = None
        self.after_fork()
        forks.reset_after_fork(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._wanted: list[int] = []

    @contextlib.contextmanager
    def __call__(self, threads: int) -> Iterator[None]:
        with self._lock:
            self._wanted.append(threads)
            limit = _blas().limit(limits=min(self._wanted))
            self._original = self._original or limit
        try:
            yield
        finally:
            with self._lock:
                self._wanted.remove(threads)
                if not self._wanted:
                    self._original.restore_original_limits()
                    self._original = None


blas_limited_to = _BlasLimit()
