"""The bounded queue between requests and the threads that run models.

All its state belongs to the event loop, and so needs no lock. A worker is given only complete
inputs and never touches a connection, so no client can hold one.
"""

from __future__ import annotations

import asyncio
import contextlib
import time
import weakref
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from tfbridge.ir import Array
from tfbridge.serving.config import Batching, Limits
from tfbridge.serving.endpoints import Endpoint, Outputs
from tfbridge.serving.json_tensors import shared_rows
from tfbridge.serving.merging import merge_key, run_together
from tfbridge.serving.methods import Call
from tfbridge.serving.status import Code, Refusal

# Waking a worker, and then the event loop, would add about half to a call this quick.
_QUICK_SECONDS = 0.5e-3
_MOST_QUICK_SHAPES = 64


@dataclass(eq=False)
class _Job:
    """A call, and the request that waits for it."""

    call: Call
    rows: int
    bytes: int
    result: asyncio.Future[Outputs]


@dataclass(eq=False)
class _Batch:
    """Jobs that will run as one. It is ready once it is full or has waited long enough."""

    endpoint: Endpoint
    key: Hashable | None
    jobs: list[_Job] = field(default_factory=list)
    rows: int = 0
    is_ready: bool = True
    timer: asyncio.TimerHandle | None = None


class Scheduler:
    """Runs calls in the order of their arrival. Those that wait together may be merged."""

    def __init__(self, workers: int, limits: Limits, batching: Batching | None) -> None:
        self._loop = asyncio.get_running_loop()
        self._workers, self._limits, self._batching = workers, limits, batching
        self._pool = ThreadPoolExecutor(workers, "tfbridge-serving")
        self._waiting: dict[_Batch, None] = {}
        self._open: dict[Hashable, _Batch] = {}
        self._quick = weakref.WeakKeyDictionary[Endpoint, dict[Hashable, bool]]()
        """The shapes whose last call was quick, and whether that is known to be the rule."""
        self.queued = self.running = self._queued_bytes = 0

    def _expect_room(self, size: int) -> None:
        is_too_much = self.queued and self._queued_bytes + size > self._limits.queued_bytes
        if self.queued >= self._limits.queued_requests or is_too_much:
            raise _full()

    @contextlib.contextmanager
    def place(self, size: int) -> Iterator[None]:
        """For a request that is being decoded, so that a full queue refuses before that work."""
        self._expect_room(size)
        self.queued, self._queued_bytes = self.queued + 1, self._queued_bytes + size
        try:
            yield
        finally:
            self.queued, self._queued_bytes = self.queued - 1, self._queued_bytes - size

    async def run(self, call: Call) -> Outputs:
        """If it is cancelled while it waits, the call never runs."""
        size = sum(map(_bytes_held, call.arrays))
        self._expect_room(size)
        rows = shared_rows(call.arrays) if self._batching else None
        job = _Job(call, rows or 0, size, self._loop.create_future())
        batch = self._batch_for(job)
        batch.jobs.append(job)
        batch.rows += job.rows
        self._count([job], 1)
        self._dispatch()
        try:
            return await job.result
        finally:
            if batch in self._waiting:
                self._withdraw(job, batch)

    @property
    def is_idle(self) -> bool:
        return not (self.running or self.queued)

    def run_if_quick(self, calls: Sequence[Call]) -> list[Outputs] | None:
        """Runs an only call on the event loop, if it cannot hold that up.

        Where rows of numbers are proved independent, no value decides a size or the turns of a
        loop. So a call takes about as long as the last with its shapes.
        """
        if len(calls) != 1 or (self._batching and self._batching.timeout_seconds):
            return None
        endpoint, shapes = (call := calls[0]).endpoint, _shapes(calls[0])
        if shapes not in (known := self._quick.get(endpoint, {})) or endpoint.may_wait_for_writer:
            return None
        if not known[shapes] and not endpoint.keeps_rows_apart(call.arrays):
            return None
        known[shapes] = True
        start = time.perf_counter()
        outputs = call.run()
        if time.perf_counter() - start > 2 * _QUICK_SECONDS:
            del known[shapes]
        return [outputs]

    def _note_time(self, call: Call, seconds: float) -> None:
        known = self._quick.setdefault(call.endpoint, {})
        if seconds > _QUICK_SECONDS or any(each.dtype.hasobject for each in call.arrays):
            known.pop(_shapes(call), None)
        elif len(known) < _MOST_QUICK_SHAPES:
            known.setdefault(_shapes(call), False)

    def _batch_for(self, job: _Job) -> _Batch:
        batching, endpoint = self._batching, job.call.endpoint
        if batching is None or not job.rows:
            self._waiting[batch := _Batch(endpoint, None)] = None
            return batch
        key = merge_key(job.call)
        last = self._open.get(key)
        # A proof is asked for only once it would be of use.
        has_use = last is not None or batching.timeout_seconds > 0
        may_merge = has_use and endpoint.keeps_rows_apart(job.call.arrays)
        if may_merge and last is not None and last.rows + job.rows <= batching.max_rows:
            batch = last
        else:
            if last is not None:
                self._release(last)
            rows = sum(each.rows for each in self._waiting if each.endpoint is endpoint)
            if rows >= batching.max_batches * batching.max_rows:
                raise _full()
            waits = may_merge and batching.timeout_seconds
            batch = self._open[key] = _Batch(endpoint, key, is_ready=not waits)
            self._waiting[batch] = None
            if not batch.is_ready:
                batch.timer = self._loop.call_later(batching.timeout_seconds, self._release, batch)
        batch.is_ready |= batch.rows + job.rows >= batching.max_rows
        return batch

    def _release(self, batch: _Batch) -> None:
        batch.is_ready = True
        self._dispatch()

    def _withdraw(self, job: _Job, batch: _Batch) -> None:
        batch.jobs.remove(job)
        batch.rows -= job.rows
        self._count([job], -1)
        if not batch.jobs:
            self._remove(batch)

    def _remove(self, batch: _Batch) -> None:
        del self._waiting[batch]
        if self._open.get(batch.key) is batch:
            del self._open[batch.key]
        if batch.timer:
            batch.timer.cancel()
        self._count(batch.jobs, -1)

    def _count(self, jobs: Sequence[_Job], sign: int) -> None:
        self.queued += sign * len(jobs)
        self._queued_bytes += sign * sum(job.bytes for job in jobs)

    def _dispatch(self) -> None:
        while self.running < self._workers:
            if (batch := next((each for each in self._waiting if each.is_ready), None)) is None:
                return
            self._remove(batch)
            if jobs := [job for job in batch.jobs if not job.result.cancelled()]:
                self.running += 1
                self._pool.submit(self._work, jobs)

    def _work(self, jobs: Sequence[_Job]) -> None:
        """The only method that runs in a worker."""
        sizes = self._batching.allowed_sizes if self._batching else ()
        start = time.perf_counter()
        results = run_together([job.call for job in jobs], sizes)
        self._loop.call_soon_threadsafe(self._finish, jobs, results, time.perf_counter() - start)

    def _finish(
        self, jobs: Sequence[_Job], results: Sequence[Outputs | Exception], seconds: float
    ) -> None:
        self.running -= 1
        if len(jobs) == 1 and not isinstance(results[0], Exception):
            self._note_time(jobs[0].call, seconds)
        for job, result in zip(jobs, results, strict=True):
            if job.result.cancelled():
                continue
            if isinstance(result, Exception):
                job.result.set_exception(result)
            else:
                job.result.set_result(result)
        self._dispatch()

    def close(self) -> None:
        self._pool.shutdown(wait=False)


def _shapes(call: Call) -> Hashable:
    return tuple([array.shape for array in call.arrays])


def _bytes_held(array: Array) -> int:
    return array.nbytes + (sum(map(len, array.flat)) if array.dtype == object else 0)


def _full() -> Refusal:
    return Refusal(Code.RESOURCE_EXHAUSTED, "the queue is full; try again later")
