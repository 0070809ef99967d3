"""The code that the general tier calls. It runs kernels on a thread pool of our own.

The caller opens a job, and takes units like any worker. It never waits for a worker to come, only
for those that came to leave. A caller that finds the pool busy works alone. Workers spin for a
moment after a job, as the next is seldom far, and then sleep. They never touch Python.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from tfbridge.microkernels.code.emitter import I32, I64, VOID, Emitter, Operand, Term
from tfbridge.microkernels.code.sharing import taking_units
from tfbridge.microkernels.interface import (
    ARM,
    CACHE_LINE,
    MOST_BUFFERS,
    WORD,
    X86,
    PoolState,
    Work,
)
from tfbridge.microkernels.objects import ARRAY_DATA, TUPLE_ITEMS, TUPLE_LENGTH

_JOB = ("kernel", "buffers", "threads", "units", "least", "seats")
_FUTEX = {X86: 202, ARM: 98}
_FUTEX_WAIT, _FUTEX_WAKE, _CLOCK_MONOTONIC = 128, 129, 1
# Several times what waking a thread takes.
_SPIN_NANOSECONDS = 200_000
_PAUSES_BETWEEN_YIELDS = 32
# TensorFlow's kernels take subnormal numbers for zeros, and give zeros for them.
_FLUSH_IN_MXCSR, _FLUSH_IN_FPCR = 0x8040, 1 << 24
_ARM_YIELD = 1


def emit_launcher(module: Any, name: str) -> None:
    """Defines `name(arrays)`, for a tuple of a target and then a kernel's buffers.

    A target is the addresses of a kernel and of a pool's state, and a number of threads.

    With no kernel, the first buffer is a tape of commands, up to a zero. A command is a kernel, a
    count, and for each of so many buffers a base and an offset. The base is the number of one of
    the buffers given here, or zero for none.
    """
    _emit_take_part(Emitter(module, "take_part", parameters=3))
    _emit_worker(worker := Emitter(module, "worker", parameters=1, result=I64))
    _emit_run(Emitter(module, "run", parameters=4), worker)
    code = Emitter(module, name, parameters=1)
    (arrays,) = code.parameters
    addresses = code.scratch((MOST_BUFFERS + 1) * WORD)
    with code.loop(0, code.load(arrays + TUPLE_LENGTH) * WORD, WORD) as at:
        code.store(addresses + at, code.load(code.load(arrays + TUPLE_ITEMS + at) + ARRAY_DATA))
    target = code.words(code.load(addresses), ("kernel", "pool", "threads"))
    with _flushing_subnormals(code):
        for is_tape in code.either(target.kernel.equals(0)):
            if is_tape:
                _replay(code, addresses + WORD, target)
            else:
                code.call("run", VOID, target.kernel, addresses + WORD, target.pool, target.threads)
    code.emit("ret_void")


def _replay(code: Emitter, bases: Term, target: SimpleNamespace) -> None:
    cursor, buffers = code.variable(code.load(bases)), code.scratch(MOST_BUFFERS * WORD)
    code.store(bases, 0)
    with code.forever() as after:
        code.leave_if((kernel := code.load(cursor.get())).equals(0), after)
        with code.loop(0, code.load(cursor.get() + WORD) * WORD, WORD) as at:
            cursor.set(cursor.get() + 2 * WORD)
            place = code.words(cursor.get(), ("base", "offset"))
            code.store(buffers + at, code.load(bases + place.base * WORD) + place.offset)
        cursor.set(cursor.get() + 2 * WORD)
        code.call("run", VOID, kernel, buffers, target.pool, target.threads)


def _lines(pool: Term) -> SimpleNamespace:
    numbers = {**PoolState()._asdict(), "counters": len(PoolState())}
    return SimpleNamespace(**{name: pool + n * CACHE_LINE for name, n in numbers.items()})


@contextmanager
def _flushing_subnormals(code: Emitter) -> Iterator[None]:
    if code.is_for_arm:
        before = code.call("llvm.aarch64.get.fpcr", I64)
        code.call("llvm.aarch64.set.fpcr", VOID, before | _FLUSH_IN_FPCR)
        yield
        code.call("llvm.aarch64.set.fpcr", VOID, before)
        return
    saved, flushing = code.allocate(I32), code.allocate(I32)
    code.call("llvm.x86.sse.stmxcsr", VOID, saved)
    code.emit("store", code.emit("load", saved) | _FLUSH_IN_MXCSR, flushing)
    code.call("llvm.x86.sse.ldmxcsr", VOID, flushing)
    yield
    code.call("llvm.x86.sse.ldmxcsr", VOID, saved)


@contextmanager
def _spinning(code: Emitter) -> Iterator[Any]:
    """A loop that gives way to any thread that waits for this processor."""
    with code.forever() as after:
        with code.loop(0, _PAUSES_BETWEEN_YIELDS):
            yield after
            if code.is_for_arm:
                code.call("llvm.aarch64.hint", VOID, code.term(_ARM_YIELD, I32))
            else:
                code.call("llvm.x86.sse2.pause", VOID)
        code.call("sched_yield", I32)


def _futex(code: Emitter, address: Term, operation: int, value: Operand) -> None:
    code.call("syscall", I64, _FUTEX[code.module.triple], address, operation, value, 0)


def _nanoseconds(code: Emitter) -> Term:
    time = code.scratch(2 * WORD)
    code.call("clock_gettime", I32, _CLOCK_MONOTONIC, time)
    return code.load(time) * 10**9 + code.load(time + WORD)


def _emit_take_part(code: Emitter) -> None:
    pool, own_part, seat = code.parameters
    lines = _lines(pool)
    job = code.words(lines.job, _JOB)
    with taking_units(code, lines.counters, job, own_part) as (first, count):
        code.call(job.kernel, VOID, job.buffers, first, first + count, seat)
    code.emit("ret_void")


def _emit_worker(code: Emitter) -> None:
    (pool,) = code.parameters
    lines = _lines(pool)
    number, seen = code.fetch_add(lines.named, 1) + 1, code.variable(0)
    with _flushing_subnormals(code), code.forever():
        since = _nanoseconds(code)
        with _spinning(code) as after:
            code.leave_if(code.load_shared(lines.epoch) > seen.get(), after)
            with code.when(_nanoseconds(code) - since > _SPIN_NANOSECONDS):
                code.fetch_add(lines.sleepers, 1)
                _futex(code, lines.epoch, _FUTEX_WAIT, seen.get())
                code.fetch_add(lines.sleepers, -1)
        seen.set(code.load_shared(lines.epoch))
        code.fetch_add(lines.inside, 1)
        with code.when(code.load_shared(lines.is_open) > 0):
            seat = code.fetch_add(lines.job + _JOB.index("seats") * WORD, 1)
            with code.when(seat < code.words(lines.job, _JOB).threads):
                code.call("take_part", VOID, pool, number, seat)
        code.fetch_add(lines.inside, -1)
    code.emit("ret", I64(0))


def _emit_run(code: Emitter, worker: Emitter) -> None:
    kernel, buffers, pool, most_threads = code.parameters
    lines, work = _lines(pool), code.words(code.load(buffers), Work._fields)
    threads = work.most_threads.at_most(most_threads)
    with code.when(threads > 1), code.when(code.exchange(lines.busy, 1).equals(0)):
        # One that cannot be started is not missed, as the others take its part.
        with code.guarded_loop(code.load(lines.workers), threads - 1) as started:
            start = code.address_of_function(worker)
            code.call("pthread_create", I32, code.scratch(WORD), 0, start, pool)
            code.store(lines.workers, started + 1)
        job: list[Operand] = [kernel, buffers, threads, work.units, work.least_units, 1]
        for number, value in enumerate(job):
            code.store(lines.job + number * WORD, value)
        with code.loop(0, threads) as part:
            code.store(lines.counters + part * CACHE_LINE, 0)
        code.exchange(lines.is_open, 1)
        code.fetch_add(lines.epoch, 1)
        with code.when(code.load_shared(lines.sleepers) > 0):
            _futex(code, lines.epoch, _FUTEX_WAKE, threads - 1)
        code.call("take_part", VOID, pool, 0, 0)
        code.exchange(lines.is_open, 0)
        with _spinning(code) as after:
            code.leave_if(code.load_shared(lines.inside).equals(0), after)
        code.exchange(lines.busy, 0)
        code.emit("ret_void")
    code.call(kernel, VOID, buffers, 0, work.units, 0)
    code.emit("ret_void")
