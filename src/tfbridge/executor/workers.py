"""Threads that are kept between calls, since a new one costs more than a small program does."""

import contextlib
import queue
import threading
from collections.abc import Callable

from tfbridge import forks

_IDLE_SECONDS = 2.0

Job = Callable[[], None]


class Workers:
    """Every job starts at once, however many there are, for they may wait for each other."""

    def __init__(self) -> None:
        self.after_fork()
        forks.reset_after_fork(self)

    def after_fork(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[queue.SimpleQueue[Job]] = []

    def start(self, job: Job) -> None:
        """`job` must raise nothing."""
        with self._lock:
            if self._idle:
                self._idle.pop().put(job)
                return
        inbox = queue.SimpleQueue[Job]()
        inbox.put(job)
        threading.Thread(target=self._serve, args=(inbox,), daemon=True).start()

    def _serve(self, inbox: queue.SimpleQueue[Job]) -> None:
        while True:
            with contextlib.suppress(queue.Empty):
                inbox.get(timeout=_IDLE_SECONDS)()
                with self._lock:
                    self._idle.append(inbox)
                continue
            with self._lock:
                if inbox in self._idle:
                    self._idle.remove(inbox)
                    return


workers = Workers()
