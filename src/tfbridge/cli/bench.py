"""`tfbridge bench`: how long a model takes to start and to answer, and where the time goes."""

import argparse
import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tfbridge.cli import input_options, model_options
from tfbridge.compiler.progress import PROGRESS
from tfbridge.errors import printable

_FEWEST_CALLS = 5
_PROFILED_CALLS = 5
_KERNELS_SHOWN = 8


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)
    marks = [("reading the model", time.perf_counter())]
    with PROGRESS.provided(lambda stage: marks.append((stage, time.perf_counter()))):
        signature = model_options.chosen_function(model_options.load_model(options), options)
        inputs = input_options.sample_inputs(signature.inputs, options)
        signature(**inputs)
    marks.append(("", time.perf_counter()))
    stages: dict[str, float] = defaultdict(float)
    for (stage, start), (_, end) in itertools.pairwise(marks):
        stages[stage] += end - start
    for name, array in inputs.items():
        print(printable(f"input {name}: {list(array.shape)}"))
    print(f"\nfirst answer  {sum(stages.values()):.2f} s")
    for stage, seconds in stages.items():
        print(f"  {seconds:6.2f} s  {stage}")
    print("\n".join(_steady_state(lambda: signature(**inputs), options.seconds)))
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = model_options.model_parser("bench")
    model_options.add_function_options(parser)
    model_options.add_device_options(parser)
    input_options.add_input_option(parser, "a .npy or .npz file")
    input_options.add_shape_option(
        parser,
        "1,224,224,3",
        "the shape of the zeros for an input with no file (default: 1 for each open size)",
    )
    add = parser.add_argument
    add("--seconds", type=float, default=2, help="how long to keep calling (default: 2)")
    return parser


def _steady_state(call: Callable[[], object], seconds: float) -> Iterator[str]:
    from tfbridge.reports.profile import kernel_seconds

    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < _FEWEST_CALLS or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    yield f"\nlatency over {len(times):,} calls"
    for percentile in (50, 90, 99):
        yield f"  {1000 * np.percentile(times, percentile):9.3f} ms  p{percentile}"
    kernels = kernel_seconds(call, _PROFILED_CALLS)
    if kernels:
        yield "\nthe costliest layers and kinds of XLA kernel, in a traced call"
    for kind, spent in itertools.islice(kernels.items(), _KERNELS_SHOWN):
        yield f"  {1000 * spent:9.3f} ms  {spent / sum(kernels.values()):4.0%}  {kind}"
