"""Running the calls of several requests as one."""

from collections.abc import Hashable, Sequence

import numpy as np

from tfbridge.ir import Array
from tfbridge.runtime.inputs import number_kind
from tfbridge.serving.endpoints import Outputs
from tfbridge.serving.methods import Call
from tfbridge.serving.status import log

# A batch of another size may add in another order. This is relative to the largest value.
_TOLERANCE = 1e-3


def rows_of(call: Call) -> int:
    """Zero if the call must run alone."""
    leading = {array.shape[:1] for array in call.arrays}
    if not call.endpoint.may_merge or len(leading) != 1 or leading == {()}:
        return 0
    return len(call.arrays[0])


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
    """None if the signature turns out not to keep its rows apart."""
    endpoint = calls[0].endpoint
    if not endpoint.may_merge:
        return None
    ends = np.cumsum([len(call.arrays[0]) for call in calls]).tolist()
    size = next((each for each in allowed_sizes if each >= ends[-1]), ends[-1])
    columns = zip(*(call.arrays for call in calls), strict=True)
    outputs = endpoint([_joined(column, size - ends[-1]) for column in columns])
    if all(array.shape[:1] == (size,) for array in outputs.values()):
        parts = [
            {name: array[start:end] for name, array in outputs.items()}
            for start, end in zip([0, *ends], ends, strict=False)
        ]
        if endpoint.merges_to_check <= 0:
            return parts
        alone = [call.run() for call in calls]
        if all(_agree(a[k], b[k]) for a, b in zip(parts, alone, strict=True) for k in outputs):
            endpoint.merges_to_check -= 1
            return parts
    endpoint.may_merge = False
    log.warning("the signature '%s' mixes its rows, so its requests now run alone", endpoint.name)
    return None


def _joined(arrays: Sequence[Array], padding: int) -> Array:
    """The last row is repeated, so that no check can fail that would not have."""
    return np.concatenate([*arrays, arrays[-1][-1:].repeat(padding, axis=0)])


def _agree(merged: Array, alone: Array) -> bool:
    if merged.shape != alone.shape or number_kind(alone.dtype) not in ("float", "complex"):
        return bool(np.array_equal(merged, alone))
    wide = np.complex128 if alone.dtype.kind == "c" else np.float64
    merged, alone = merged.astype(wide), alone.astype(wide)
    scale = np.abs(alone[np.isfinite(alone)]).max(initial=0)
    return bool(np.allclose(merged, alone, rtol=0, atol=_TOLERANCE * scale, equal_nan=True))
