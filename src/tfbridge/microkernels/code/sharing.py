"""Sharing a kernel's units among threads, be they XLA's or ours."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace

from tfbridge.microkernels.code.emitter import Emitter, Term
from tfbridge.microkernels.interface import CACHE_LINE


@contextmanager
def taking_units(
    code: Emitter, counters: Term, job: SimpleNamespace, own_part: Term
) -> Iterator[tuple[Term, Term]]:
    """A loop that gives a first unit and a count, until none is left.

    The `job.units` are in one part for each of `job.threads`, with a counter on a cache line of its
    own. A thread does its own part, then helps with the rest.
    """
    with code.loop(0, job.threads) as turn:
        part = (own_part + turn) % job.threads
        start, stop = part * job.units // job.threads, (part + 1) * job.units // job.threads
        taken = counters + part * CACHE_LINE
        with code.forever() as after:
            # Less each time as the end nears, so that the threads finish together.
            left = (stop - start - code.load_shared(taken)).at_least(0)
            share = (left // 4).at_least(job.least)
            first = start + code.fetch_add(taken, share)
            code.leave_if(first >= stop, after)
            yield first, share.at_most(stop - first)
