"""The lock on a model's state."""

import threading
from types import TracebackType


class ReadWriteLock:
    """Held by any number of readers, or by one writer, who may take it again in either way.

    Entering it writes; entering `shared` reads. A waiting writer goes before later readers.
    """

    def __init__(self) -> None:
        self.shared = _Shared(self)
        self.writer: int | None = None
        self.depth = 0
        self.after_fork()

    def after_fork(self) -> None:
        """Frees it, unless the thread that forked is the writer."""
        self.mutex = threading.Lock()
        self.changed = threading.Condition(self.mutex)
        self.readers = self.waiting_writers = 0
        if self.writer != threading.get_ident():
            self.writer, self.depth = None, 0

    def __enter__(self) -> None:
        with self.mutex:
            if self.writer != (me := threading.get_ident()) and (self.readers or self.writer):
                self.waiting_writers += 1
                try:
                    self.changed.wait_for(lambda: not self.readers and not self.writer)
                finally:
                    self.waiting_writers -= 1
                    self.changed.notify_all()  # If it was interrupted, readers may go on.
            self.writer = me
            self.depth += 1

    def __exit__(
        self, kind: type[BaseException] | None, fault: BaseException | None, _: TracebackType | None
    ) -> None:
        with self.mutex:
            self.depth -= 1
            if not self.depth:
                self.writer = None
                self.changed.notify_all()


class _Shared:
    """The readers' side. A reader must not take the lock again."""

    def __init__(self, lock: ReadWriteLock) -> None:
        self._lock = lock

    def __enter__(self) -> None:
        lock = self._lock
        with lock.mutex:
            while (lock.writer or lock.waiting_writers) and lock.writer != threading.get_ident():
                lock.changed.wait()
            lock.readers += 1

    def __exit__(self, *fault: object) -> None:
        lock = self._lock
        with lock.mutex:
            lock.readers -= 1
            if lock.waiting_writers and not lock.readers:
                lock.changed.notify_all()
