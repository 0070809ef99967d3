"""The threads of one call, and where they meet.

All waiting goes through the call's rendezvous. It therefore knows when a task has failed, or when
every task waits, and then ends each wait with an exception.
"""

from __future__ import annotations

import contextlib
import contextvars
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf_device import Replicate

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
        self._changed = threading.Condition()
        self._queues: dict[Hashable, deque[Any]] = defaultdict(deque)
        self._threads = 1
        self._unseen = 0
        """How many threads of a program may be held up by another, inside XLA."""
        self._waits: list[Hashable] = []

    def put(self, key: Hashable, value: Any) -> None:
        with self._changed:
            self._queues[key].append(value)
            self._changed.notify_all()

    def take(self, key: Hashable) -> Any:
        """Waits for a value. Raises `Invalid` if none can come, as every thread waits."""
        with self._changed:
            queue = self._queues[key]
            self._waits.append(key)
            try:
                stalled = 0
                while self.failure is None and not queue:
                    if self._is_deadlocked(stalled):
                        if not isinstance(key, TaskGroup):  # Its tasks can say what is missing.
                            raise Invalid("waits for a value that nothing is left to send")
                        if not stalled:
                            self._changed.notify_all()
                    woken = self._changed.wait(PATIENCE if self._unseen else None)
                    stalled = 0 if woken else self._unseen
            finally:
                self._waits.remove(key)
            if self.failure is not None:
                raise Cancelled
            return queue.popleft()

    def _is_deadlocked(self, stalled: int) -> bool:
        all_wait = len(self._waits) + stalled >= self._threads
        return all_wait and not any(self._queues[k] for k in self._waits)

    def fail(self, failure: BaseException) -> None:
        """Cancels every wait, now and later. The first failure is the call's."""
        with self._changed:
            self.failure = self.failure or failure
            self._changed.notify_all()

    def count_threads(self, more: int) -> None:
        with self._changed:
            self._threads += more
            self._changed.notify_all()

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


class TaskGroup:
    """Threads that the current task starts. `with` ends only when they all have."""

    def __init__(self) -> None:

        self._parent = current_task()
        self._rendezvous = self._parent.rendezvous
        self._threads: dict[Hashable, threading.Thread] = {}

    @property
    def pending(self) -> int:
        return len(self._threads)

    def start(self, key: Hashable, work: Callable[[], Any], replica: Replica | None = None) -> None:
        task = Task(replica or self._parent.replica, self._rendezvous)
        context = contextvars.copy_context()
        thread = threading.Thread(
            target=context.run, args=(self._run, key, work, task), daemon=True
        )
        self._rendezvous.count_threads(1)
        thread.start()
        self._threads[key] = thread

    def _run(self, key: Hashable, work: Callable[[], Any], task: Task) -> None:
        try:
            with task:
                self._rendezvous.put(self, (key, work()))
        except BaseException as failure:
            self._rendezvous.fail(failure)
        finally:
            self._rendezvous.count_threads(-1)

    def next_finished(self) -> tuple[Any, Any]:
        """The key and the result of a task, once there is one."""
        key, result = self._rendezvous.take(self)
        self._threads.pop(key).join()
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
        for thread in self._threads.values():
            thread.join()
        if isinstance(failure, Cancelled) and self._rendezvous.failure is not None:
            raise self._rendezvous.failure from None
