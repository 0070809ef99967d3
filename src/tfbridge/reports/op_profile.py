"""Where the time of a call goes in the general tier."""

import time
from collections import defaultdict
from collections.abc import Sequence

from tfbridge.executor import Registers, Step
from tfbridge.ir import Array, Operation
from tfbridge.runtime.function import Function


def op_seconds(function: Function, arrays: Sequence[Array], repeats: int) -> dict[str, float]:
    """The mean time that each op takes in a call, longest first."""
    seconds: dict[str, float] = defaultdict(float)

    def timing(op: Operation, step: Step) -> Step:
        label = f"{op.name} {op.location.describe()}"

        def timed(registers: Registers) -> None:
            start = time.perf_counter()
            step(registers)
            seconds[label] += (time.perf_counter() - start) / repeats

        return timed

    program = function.general.program().instrumented(timing)
    with function.context.store.transaction:
        for _ in range(repeats):
            program(arrays)
    return dict(sorted(seconds.items(), key=lambda row: -row[1]))
