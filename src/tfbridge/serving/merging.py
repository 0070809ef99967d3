"""Running the calls of several requests as one, where rows are proved independent."""

from collections.abc import Hashable, Sequence

import numpy as np

from tfbridge.ir import Array
from tfbridge.serving.endpoints import Outputs
from tfbridge.serving.methods import Call
from tfbridge.serving.status import log


def merge_key(call: Call) -> Hashable:
    return call.endpoint, *[array.shape[1:] for array in call.arrays]


def run_together(calls: Sequence[Call], allowed_sizes: Sequence[int]) -> list[Outputs | Exception]:
    """Each call's own outputs or failure. After a failure, halves are tried, to find its owner."""
    if len(calls) == 1:
        try:
            return [calls[0].run()]
        except Exception as fault:
            return [fault]
    try:
        if (merged := _run_merged(calls, allowed_sizes)) is not None:
            return list(merged)
    except Exception:
        log.debug("a batch of %d requests failed, and is split", len(calls))
    halves = calls[: len(calls) // 2], calls[len(calls) // 2 :]
    return [result for half in halves for result in run_together(half, allowed_sizes)]


def _run_merged(calls: Sequence[Call], allowed_sizes: Sequence[int]) -> list[Outputs] | None:
    """None if the proof no longer holds, as when a variable has changed its shape."""
    endpoint = calls[0].endpoint
    ends = np.cumsum([len(call.arrays[0]) for call in calls]).tolist()
    size = next((each for each in allowed_sizes if each >= ends[-1]), ends[-1])
    columns = zip(*(call.arrays for call in calls), strict=True)
    outputs = endpoint(arrays := [_joined(column, size - ends[-1]) for column in columns])
    if not endpoint.keeps_rows_apart(arrays):
        return None
    return [
        {name: array[start:end] for name, array in outputs.items()}
        for start, end in zip([0, *ends], ends, strict=False)
    ]


def _joined(arrays: Sequence[Array], padding: int) -> Array:
    """The last row is repeated, so that no check can fail that would not have."""
    return np.concatenate([*arrays, arrays[-1][-1:].repeat(padding, axis=0)])
