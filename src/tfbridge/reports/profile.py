"""Where the time of a call goes, from XLA's own trace."""

import math
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import jax

_END = "end: "


class _Run(NamedTuple):
    """One run of a kernel in a trace."""

    start: float
    end: float
    kind: str


def kernel_seconds(call: Callable[[], object], repeats: int) -> dict[str, float]:
    """The mean time that each layer and kind of XLA kernel takes in a call, longest first."""
    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            for _ in range(repeats):
                call()
        trace = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb"))))
    spans: dict[str, list[tuple[float, float]]] = defaultdict(list)
    ends: dict[str, list[float]] = defaultdict(list)
    for event in (e for plane in trace.planes for line in plane.lines for e in line.events):
        if event.name.startswith(_END):
            ends[event.name.removeprefix(_END)].append(event.end_ns)
        elif any(key == "hlo_op" for key, _ in event.stats):
            spans[event.name].append((event.start_ns, event.end_ns))
    runs = []
    for name, returns in spans.items():
        # A kernel that spreads over threads returns at once, and marks its true end later.
        finished = sorted(ends[name]) if len(ends[name]) == len(returns) else None
        for number, (start, end) in enumerate(sorted(returns)):
            runs.append(_Run(start, finished[number] if finished else end, _kind(name)))
    return {kind: each / repeats / 1e9 for kind, each in _shared_out(runs).most_common()}


def _shared_out(runs: list[_Run]) -> Counter[str]:
    """Each moment goes to the kernel that started last: one may mark its end inside the next."""
    nanoseconds, running, now = Counter[str](), list[_Run](), 0.0
    for following in [*sorted(runs), _Run(math.inf, math.inf, "")]:
        while running and now < following.start:
            until = max(now, min(running[-1].end, following.start))
            nanoseconds[running[-1].kind] += round(until - now)
            now = until
            if running[-1].end <= now:
                running.pop()
        running.append(following)
        now = following.start
    return nanoseconds


def _kind(name: str) -> str:
    return re.sub(r"^wrapped_|(\.\d+|\.clone)+$", "", name)
