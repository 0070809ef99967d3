"""Compiling off the calling thread: one job at a time, on a thread that has a process to help it.

The passes are Python, and on a thread they would take the interpreter's lock from every call. A
process also gives its memory back, and can be killed in the middle of XLA when we exit.
"""

from __future__ import annotations

import atexit
import contextlib
import logging
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from tfbridge import forks
from tfbridge.errors import Error

T = TypeVar("T")

_IDLE_S = 20
_EXIT_GRACE_S = 3
_SHORT_SWITCH_S, _TURN_S = 1e-4, 1e-3
_START_WORKER = (
    "import pickle, sys; sys.path[:] = pickle.load(sys.stdin.buffer); "
    "from tfbridge.runtime.worker import serve; serve()"
)

_log = logging.getLogger("tfbridge")


class _Background:
    """The thread and its worker. Both start with the first job, and end when idle."""

    def __init__(self) -> None:
        self.thread: threading.Thread | None = None
        self._worker: subprocess.Popen[bytes] | None = None
        self.is_starting_xla = self._is_stopping = False
        self.after_fork()
        forks.reset_after_fork(self)
        atexit.register(self._stop)

    def after_fork(self) -> None:
        if self.is_starting_xla:
            forks.lose_xla()
        if self._worker is not None:
            self._worker.returncode = 0  # It is the parent's to wait for.
            _close_pipes(self._worker)
        self.thread = self._worker = None
        self.runs_python = False
        self.jobs = queue.Queue[Callable[[], None]]()
        self._lock = threading.Lock()

    def submit(self, job: Callable[[], None]) -> None:
        with self._lock:
            if self._is_stopping:
                return
            self.jobs.put(job)
            if self.thread is None:
                self.thread = threading.Thread(target=self._run, name="tfbridge", daemon=True)
                self.thread.start()

    def _run(self) -> None:
        while not self._is_stopping:
            try:
                self._do(self.jobs.get(timeout=_IDLE_S))
            except queue.Empty:
                with self._lock:
                    if self.jobs.empty():
                        self.thread = None
                        self._end_worker()
                        return

    def _do(self, job: Callable[[], None]) -> None:
        self.runs_python = True
        try:
            job()
        except Error as error:
            if not self._is_stopping:
                _log.warning("a shape stays in the general tier: %s", error)
        except Exception:
            if not self._is_stopping:
                _log.exception("internal error in the compiler, please report it")
        finally:
            self.runs_python = False
            self.jobs.task_done()

    def in_worker(self, build: Callable[[], T]) -> T:
        request, self.runs_python = pickle.dumps(build), False
        try:
            worker = self._started_worker()
            assert worker.stdin is not None and worker.stdout is not None
            _send(worker, pickle.dumps(request))
            result, fault = pickle.load(worker.stdout)
        except (OSError, EOFError, pickle.UnpicklingError) as loss:
            with self._lock:
                self._end_worker()
            raise Error(f"the compiler's process, {sys.executable}, failed: {loss}") from None
        self.runs_python = True
        if fault is not None:
            raise fault
        built: T = result
        return built

    def _started_worker(self) -> subprocess.Popen[bytes]:
        with self._lock:
            if self._is_stopping:
                raise Error("the interpreter is exiting")
            if self._worker is None:
                settings = {"JAX_PLATFORMS": "cpu", "JAX_ENABLE_COMPILATION_CACHE": "false"}
                self._worker = subprocess.Popen(
                    [sys.executable, "-P", "-c", _START_WORKER],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | settings,
                    start_new_session=True,  # Ctrl-C is for the user's process to answer.
                )
                _send(self._worker, pickle.dumps(sys.path))
            return self._worker

    def _end_worker(self) -> None:
        if self._worker is not None:
            self._worker.kill()
            self._worker.wait()
            self._worker = None

    def _stop(self) -> None:
        with self._lock:
            self._is_stopping, thread = True, self.thread
            self._end_worker()
        if thread is not None:
            self.jobs.put(lambda: None)
            thread.join(_EXIT_GRACE_S)  # It must not be inside XLA while Python is torn down.


def _send(worker: subprocess.Popen[bytes], data: bytes) -> None:
    """Past Python's buffer, which a forked child would flush a second time."""
    assert worker.stdin is not None
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(worker.stdin.fileno(), rest) :]


def _close_pipes(worker: Any) -> None:
    """The worker ends when its input does, so a forked child must not keep that open."""
    with contextlib.suppress(OSError), open(os.devnull, "wb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), worker.stdin.fileno(), inheritable=False)


_background = _Background()
submit = _background.submit
in_worker = _background.in_worker


def give_way() -> None:
    """After a call. One that follows another at once would seldom let this thread have the GIL."""
    if _background.runs_python and not is_current():
        time.sleep(_TURN_S)


def is_current() -> bool:
    return threading.current_thread() is _background.thread


def has_worker() -> bool:
    """Whether this is the background thread, in a program that can start Python again."""
    return is_current() and bool(sys.executable) and not getattr(sys, "frozen", False)


def wait() -> None:
    """Returns once no job is left."""
    _background.jobs.join()


@contextlib.contextmanager
def starting_xla() -> Iterator[None]:
    """For importing JAX, which takes a second of pure Python, and starting its backend."""
    if not is_current():
        yield
        return
    # A call gives the interpreter's lock up for each kernel, and would wait 5 ms to get it back.
    interval, _background.is_starting_xla = sys.getswitchinterval(), True
    sys.setswitchinterval(min(interval, _SHORT_SWITCH_S))
    try:
        yield
    finally:
        sys.setswitchinterval(interval)
        _background.is_starting_xla = False
