"""The tasks of one call, and where they meet.

A task is a coroutine, since waking a thread costs more than a small program does. One runs at a
time: on the calling thread, or while that is inside XLA, on whichever thread the program calls back
from. All waiting goes through the call's rendezvous, which therefore knows when none can go on.
"""

from __future__ import annotations

import contextvars
import threading
from collections import deque
from collections.abc import Callable, Generator, Hashable, Iterable
from typing import Any, NamedTuple, TypeVar

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf_device import Replicate

T = TypeVar("T")

Coroutine = Generator[Hashable, Any, T]
"""It yields a key to wait for the next value that is put under it."""

DEVICES = "the turn to use the devices"
"""A key that is given when no other task can go on, and never while a program runs."""
PATIENCE = 20.0
"""Less than XLA waits at a collective before it ends the process."""

_NO_SENDER = "waits for a value that nothing is left to send"

_current: contextvars.ContextVar[Task] = contextvars.ContextVar("task")


class Cancelled(Exception):
    """Ends a wait because the call has failed. The call raises that failure, and never this."""


class Replica(NamedTuple):
    """One of the runs of the body of a `tf_device.replicate`."""

    number: int
    replicate: Replicate


class _Started(NamedTuple):
    """A task under way. Its result goes to its group, with its key."""

    coroutine: Coroutine[Any]
    context: contextvars.Context
    group: TaskGroup
    key: Hashable


class Rendezvous:
    """Queues by key, and the tasks that wait at them."""

    def __init__(self) -> None:
        self.failure: BaseException | None = None
        self.meetings: dict[Hashable, list[Any]] = {}
        """What the tasks that have come to each have brought, until the last one takes it."""
        self._queues: dict[Hashable, list[Any]] = {}
        self._waiting: dict[Hashable, list[_Started]] = {}
        self._ready: deque[tuple[_Started, Any]] = deque()
        self._lock = threading.RLock()
        """Held by the thread of a program that runs tasks."""
        self._changed: threading.Condition | None = None
        self.threads = 0
        """While a task runs a program: how many of its threads may `exchange`."""
        self._exchanges = 0
        self._blocked: list[Hashable] = []
        """What threads of the program wait for."""

    def put(self, key: Hashable, value: Any) -> None:
        if key in self._waiting:
            self._ready.append((_pop(self._waiting, key), value))
        else:
            self._queues.setdefault(key, []).append(value)

    def start(self, task: _Started) -> None:
        self._ready.append((task, None))

    def finish(self, main: _Started, awaited: Hashable) -> Any:
        """Runs tasks until `main`, which has just yielded this key, has ended."""
        self._resume(main, lambda _: awaited, None)
        while True:
            self._run_ready()
            if self.failure is not None:
                self._waiting.clear()
                raise self.failure
            if main.group in self._queues:
                return _pop(self._queues, main.group)[1]
            if DEVICES in self._waiting and not self.threads:
                self.put(DEVICES, None)
            else:  # A task that waits for no other can say what is missing.
                key = min(self._waiting, key=lambda each: isinstance(each, TaskGroup))
                task = _pop(self._waiting, key)
                self._resume(task, task.coroutine.throw, Invalid(_NO_SENDER))

    def _run_ready(self) -> None:
        while self._ready and self.failure is None:
            task, value = self._ready.popleft()
            self._resume(task, task.coroutine.send, value)

    def _resume(self, task: _Started, how: Callable[[Any], Hashable], value: Any) -> None:
        try:
            key = task.context.run(how, value)
            while key in self._queues and self.failure is None:
                key = task.context.run(task.coroutine.send, _pop(self._queues, key))
        except StopIteration as end:
            self.put(task.group, (task.key, end.value))
        except BaseException as failure:
            self.fail(failure)
        else:
            self._waiting.setdefault(key, []).append(task)

    def fail(self, failure: BaseException) -> None:
        """No task goes on after it. The first failure is the call's."""
        self.failure = self.failure or failure
        with self._lock:
            if self._changed:
                self._changed.notify_all()

    def exchange(self, messages: Iterable[tuple[Hashable, Any]], awaited: Hashable | None) -> Any:
        """For a thread of a program: puts, runs the tasks that can go on, and takes."""
        with self._lock:
            for key, value in messages:
                self.put(key, value)
            self._run_ready()
            self._exchanges += 1
            if self._changed:
                self._changed.notify_all()
            if awaited is not None and awaited not in self._queues:
                self._block(awaited)
            if self.failure is not None:
                raise Cancelled
            return None if awaited is None else _pop(self._queues, awaited)

    def _block(self, key: Hashable) -> None:
        """Only another thread of the program can help. XLA may hold that one up for this one."""
        self._changed = self._changed or threading.Condition(self._lock)
        self._blocked.append(key)
        try:
            while self.failure is None and key not in self._queues:
                all_wait, exchanges = len(self._blocked) >= self.threads, self._exchanges
                if all_wait and self._queues.keys().isdisjoint(self._blocked):
                    raise Invalid(_NO_SENDER)
                if not self._changed.wait(PATIENCE) and exchanges == self._exchanges:
                    raise Invalid(_NO_SENDER)
        finally:
            self._blocked.remove(key)


def _pop(queues: dict[Hashable, list[T]], key: Hashable) -> T:
    first = (queue := queues[key]).pop(0)
    if not queue:
        del queues[key]
    return first


class Task:
    """What a call, or one task of it, knows of itself. A call's is current within `with`."""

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
    """Only within `Executor.run`."""
    return _current.get()


class TaskGroup:
    """Tasks that the current one starts, and then waits for."""

    def __init__(self) -> None:
        self._parent = current_task()
        self.pending = 0

    def start(self, key: Hashable, work: Coroutine[Any], replica: Replica | None = None) -> None:
        rendezvous, context = self._parent.rendezvous, contextvars.copy_context()
        context.run(_current.set, Task(replica or self._parent.replica, rendezvous))
        rendezvous.start(_Started(work, context, self, key))
        self.pending += 1

    def next_finished(self) -> Coroutine[tuple[Any, Any]]:
        """The key and the result of a task, once there is one."""
        key, result = yield self
        self.pending -= 1
        return key, result

    def in_order(self) -> Coroutine[list[Any]]:
        """The results of all tasks, by their keys."""
        results = {}
        while self.pending:
            key, results[key] = yield from self.next_finished()
        return [results[key] for key in sorted(results)]


def run_to_end(work: Coroutine[T]) -> T:
    """With the tasks that it starts."""
    result: T
    try:
        key = next(work)
    except StopIteration as end:  # Most work never waits, and needs no rendezvous.
        result = end.value
    else:
        task = _Started(work, contextvars.copy_context(), TaskGroup(), None)
        result = current_task().rendezvous.finish(task, key)
    return result
