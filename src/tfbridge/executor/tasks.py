"""The threads of one call, and where they meet.

All waiting goes through the call's rendezvous. It therefore knows when a task has failed, or when
every task waits, and then ends each wait with an exception.
"""

from __future__ import annotations

import contextlib
import contextvars
import threading
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import Any, NamedTuple

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf_device import Replicate
from tfbridge.executor.workers import workers

PATIENCE = 20.0
"""Less than XLA waits at a collective before it ends the process."""

_current: contextvars.ContextVar[Task] = contextvars.ContextVar("task")


class Cancelled(Exception):
    """Ends a task because another has failed. The call raises that failure, and never this."""


class Replica(NamedTuple):
    """One of the runs of the body of a `tf_device.replicate`."""

    number: int
    replicate: Replicate


class Rendezvous:
    """Queues by key. Any thread may use them."""

    def __init__(self) -> None:
        self.failure: BaseException | None = None
        self._lock = threading.Lock()
        self._queues: dict[Hashable, deque[Any]] = {}
        self._threads = 1
        self._unseen = 0
        """How many threads of a program may be held up by another, inside XLA."""
        self._waits: dict[threading.Condition, Hashable] = {}
        self._on_failure: list[Callable[[], None]] = []

    def put(self, key: Hashable, value: Any) -> None:
        with self._lock:
            self._queues.setdefault(key, deque()).append(value)
            for waiter, awaited in self._waits.items():
                if awaited == key:
                    waiter.notify()

    def take(self, key: Hashable) -> Any:
        """Waits for a value. Raises `Invalid` if none can come, as every thread waits."""
        with self._lock:
            if key not in self._queues:
                self._wait_for(key)
            if self.failure is not None:
                raise Cancelled
            value = self._queues[key].popleft()
            if not self._queues[key]:
                del self._queues[key]
            return value

    def _wait_for(self, key: Hashable) -> None:
        waiter, stalled = threading.Condition(self._lock), 0
        self._waits[waiter] = key
        try:
            while self.failure is None and key not in self._queues:
                if self._is_deadlocked(stalled):
                    if not isinstance(key, TaskGroup):  # Its tasks can say what is missing.
                        raise Invalid("waits for a value that nothing is left to send")
                    self._wake(lambda awaited: not isinstance(awaited, TaskGroup))
                woken = waiter.wait(PATIENCE if self._unseen else None)
                stalled = 0 if woken else self._unseen
        finally:
            del self._waits[waiter]

    def _is_deadlocked(self, stalled: int = 0) -> bool:
        all_wait = len(self._waits) + stalled >= self._threads
        return all_wait and self._queues.keys().isdisjoint(self._waits.values())

    def _wake(self, chosen: Callable[[Hashable], bool] = lambda awaited: True) -> None:
        for waiter, awaited in self._waits.items():
            if chosen(awaited):
                waiter.notify()

    def fail(self, failure: BaseException) -> None:
        """Cancels every wait, now and later. The first failure is the call's."""
        with self._lock:
            self.failure = self.failure or failure
            self._wake()
            for stop in self._on_failure:
                stop()

    @contextlib.contextmanager
    def stopping(self, stop: Callable[[], None]) -> Iterator[None]:
        """While a task does what only `stop` can cancel."""
        with self._lock:
            if self.failure is not None:
                raise Cancelled
            self._on_failure.append(stop)
        try:
            yield
        finally:
            with self._lock:
                self._on_failure.remove(stop)

    def count_threads(self, more: int) -> None:
        with self._lock:
            self._threads += more
            if self._is_deadlocked():
                self._wake()

    @contextlib.contextmanager
    def standing_for(self, threads: int) -> Iterator[None]:
        """While a task runs a program whose `threads` threads may each wait here.

        If only some do, with everybody else, the rest count as stuck after `PATIENCE` seconds.
        """
        self._unseen = threads - 1
        self.count_threads(threads - 1)
        try:
            yield
        finally:
            self._unseen = 0
            self.count_threads(1 - threads)


class Task:
    """What one thread of a call knows of itself. It is current within `with`."""

    __slots__ = ("_rendezvous", "_token", "replica")

    def __init__(self, replica: Replica | None = None, rendezvous: Rendezvous | None = None):
        self.replica = replica
        self._rendezvous = rendezvous

    @property
    def rendezvous(self) -> Rendezvous:
        if self._rendezvous is None:  # Most calls never need one.
            self._rendezvous = Rendezvous()
        return self._rendezvous

    def __enter__(self) -> None:
        self._token = _current.set(self)

    def __exit__(self, *exception: object) -> None:
        _current.reset(self._token)


def current_task() -> Task:
    """Only within `Executor.run`. A callback on another thread must be handed its task."""
    return _current.get()


def on_cancellation(stop: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
    """Has `stop` called if the call that this thread works for fails on another."""
    task = _current.get(None)
    return task.rendezvous.stopping(stop) if task else contextlib.nullcontext()


class TaskGroup:
    """Threads that the current task starts. `with` ends only when they all have."""

    def __init__(self) -> None:
        self._parent = current_task()
        self._rendezvous = self._parent.rendezvous
        self._running: dict[Hashable, threading.Lock] = {}
        """Each is held until its task has ended."""

    @property
    def pending(self) -> int:
        return len(self._running)

    def start(self, key: Hashable, work: Callable[[], Any], replica: Replica | None = None) -> None:
        task = Task(replica or self._parent.replica, self._rendezvous)
        context = contextvars.copy_context()
        (running := threading.Lock()).acquire()
        self._rendezvous.count_threads(1)
        workers.start(partial(context.run, self._run, key, work, task, running))
        self._running[key] = running

    def _run(
        self, key: Hashable, work: Callable[[], Any], task: Task, running: threading.Lock
    ) -> None:
        try:
            with task:
                self._rendezvous.put(self, (key, work()))
        except BaseException as failure:
            self._rendezvous.fail(failure)
        finally:
            self._rendezvous.count_threads(-1)
            running.release()

    def next_finished(self) -> tuple[Any, Any]:
        """The key and the result of a task, once there is one."""
        key, result = self._rendezvous.take(self)
        del self._running[key]
        return key, result

    def in_order(self) -> list[Any]:
        """The results of all tasks, by their keys."""
        results = dict(self.next_finished() for _ in range(self.pending))
        return [results[key] for key in sorted(results)]

    def __enter__(self) -> TaskGroup:
        return self

    def __exit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        if failure is not None:
            self._rendezvous.fail(failure)
        for running in self._running.values():
            running.acquire()
        if isinstance(failure, Cancelled) and self._rendezvous.failure is not None:
            raise self._rendezvous.failure from None
