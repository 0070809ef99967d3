"""`tfbridge bench`: how long a model takes to start and to answer, and where the time goes."""

import argparse
import itertools
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from tfbridge.cli import input_options, model_options
from tfbridge.cli.input_files import KINDS_OF_FILE, given_call
from tfbridge.compiler.progress import PROGRESS
from tfbridge.errors import printable
from tfbridge.ir import Array
from tfbridge.model import Signature
from tfbridge.reports.op_profile import op_seconds
from tfbridge.runtime.routing import Route, Strategy

_FEWEST_CALLS = 5
_PROFILED_CALLS = 5
_KERNELS_SHOWN = 8


def main(arguments: Sequence[str]) -> int:
    options = _parser().parse_args(arguments)
    marks = [("reading the model", time.perf_counter())]
    with PROGRESS.provided(lambda stage: marks.append((stage, time.perf_counter()))):
        signature, given, _ = given_call(model_options.load_model(options), options)
        requests = input_options.sample_inputs(signature, given, options)
        signature(**(inputs := next(requests)))
    marks.append(("", time.perf_counter()))
    stages: dict[str, float] = defaultdict(float)
    for (stage, start), (_, end) in itertools.pairwise(marks):
        stages[stage] += end - start
    for name, array in inputs.items():
        print(printable(f"input {name}: {list(array.shape)}"))
    print(f"\nfirst answer  {sum(stages.values()):.2f} s")
    for stage, seconds in stages.items():
        print(f"  {seconds:6.2f} s  {stage}")
    print("\n".join(map(printable, _steady_state(signature, requests, options.seconds))))
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = model_options.model_parser("bench")
    model_options.add_function_options(parser)
    model_options.add_device_options(parser)
    input_options.add_input_option(parser, KINDS_OF_FILE)
    input_options.add_shape_option(
        parser,
        "1,224,224,3",
        "the shape of the zeros for an input with no file (default: 1 for each open size); "
        "a size may be a range, as in 1-4,32-160/8",
    )
    add = parser.add_argument
    add("--seconds", type=float, default=2, help="how long to keep calling (default: 2)")
    return parser


def _steady_state(
    signature: Signature, requests: Iterator[dict[str, Array]], seconds: float
) -> Iterator[str]:
    times: dict[Route, list[float]] = defaultdict(list)
    count, deadline = 0, time.perf_counter() + seconds
    while count < _FEWEST_CALLS or time.perf_counter() < deadline:
        inputs, count = next(requests), count + 1
        start = time.perf_counter()
        signature(**inputs)
        spent = time.perf_counter() - start
        times[route := signature.function.route(list(inputs.values()))].append(spent)
    yield f"\nlatency over {count:,} calls"
    for percentile in (50, 90, 99):
        latency = np.percentile(np.concatenate(list(times.values())), percentile)
        yield f"  {1000 * latency:9.3f} ms  p{percentile}"
    yield "\ntime in each tier"
    for each, spent_there in times.items():
        share = f"{sum(spent_there):7.2f} s  {len(spent_there):7,} calls"
        yield f"  {share}  p50 {1000 * np.median(spent_there):.3f} ms  {each}"
    yield from _costliest(signature, inputs, route)


def _costliest(signature: Signature, inputs: dict[str, Array], route: Route) -> Iterator[str]:
    if route.strategy is Strategy.GENERAL:
        what, costs = "ops", op_seconds(signature.function, list(inputs.values()), _PROFILED_CALLS)
    else:
        from tfbridge.reports.profile import kernel_seconds

        what = "layers and kinds of XLA kernel"
        costs = kernel_seconds(lambda: signature(**inputs), _PROFILED_CALLS)
    if costs:
        yield f"\nthe costliest {what}, in a traced call"
    for kind, spent in itertools.islice(costs.items(), _KERNELS_SHOWN):
        yield f"  {1000 * spent:9.3f} ms  {spent / sum(costs.values()):4.0%}  {kind}"
