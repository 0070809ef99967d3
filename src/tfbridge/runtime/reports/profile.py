"""Where the time of a call goes, from XLA's own trace."""

import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

import jax

_END = "end: "


def kernel_seconds(call: Callable[[], object], repeats: int) -> dict[str, float]:
    """For each kind of XLA kernel, the mean time of a call that it takes, longest first."""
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
    nanoseconds = Counter[str]()
    for name, runs in spans.items():
        # A kernel that spreads over threads returns at once, and marks its true end later.
        finished = ends[name] if len(ends[name]) == len(runs) else [end for _, end in runs]
        nanoseconds[_kind(name)] += round(sum(finished) - sum(start for start, _ in runs))
    return {kind: each / repeats / 1e9 for kind, each in nanoseconds.most_common()}


def _kind(name: str) -> str:
    return re.sub(r"^wrapped_|(\.\d+|\.clone)+$", "", name)
