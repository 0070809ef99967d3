"""What differs between two calls of a function, in words."""

from collections.abc import Iterator

import ml_dtypes
import numpy as np

from tfbridge.errors import Error
from tfbridge.ir import Array, CompileError
from tfbridge.ir.locations import CallSiteLoc
from tfbridge.reports.checking.stages import Change, Outcome
from tfbridge.reports.difference import difference

_ROUNDINGS = 8
_MOST_SHOWN = 12


def differences(before: Outcome, after: Outcome, tolerance: float) -> Iterator[str]:
    if before.error or after.error:
        if not (before.error and after.error and _is_same_error(before.error, after.error)):
            yield f"before, the call {_ending(before)}"
            yield f"now it {_ending(after)}"
        return
    for (label, old), new in zip(before.outputs.items(), after.outputs.values(), strict=True):
        yield from _compare(label, old, new, tolerance)
    for label in before.state | after.state:
        sides = before.state.get(label), after.state.get(label)
        was, now = _final(*sides), _final(*sides[::-1])
        if was is not None and now is not None:
            yield from _compare(label, was, now, tolerance)
        elif any(each is not None and each.size for each in (was, now)):
            yield f"{label} {'is no longer' if now is None else 'is now'} set"


def _final(own: Change | None, other: Change | None) -> Array | None:
    """What a stage does not mention stays as it started."""
    return own.final if own else other.initial if other else None


def _ending(outcome: Outcome) -> str:
    return f"ends with: {outcome.error}" if outcome.error else "ends well"


def _is_same_error(first: Error, second: Error) -> bool:
    """A rewritten op words its complaint in another way, but keeps its location.

    An error that has no location is told by its kind alone.
    """
    places, others = _places(first), _places(second)
    return not places.isdisjoint(others) if places and others else type(first) is type(second)


def _places(error: Error) -> set[str]:
    """Where the op that failed is, and the ops that it was fused from; not where it is called."""
    pending = [error.diagnostics[0].location] if isinstance(error, CompileError) else []
    for each in pending:
        pending += [each.callee] if isinstance(each, CallSiteLoc) else each.parts()
    return {each.describe() for each in pending} - {""}


def _compare(label: str, old: Array, new: Array, tolerance: float) -> Iterator[str]:
    if old.dtype == object and not all(isinstance(each, bytes) for each in old.flat):
        return  # A handle means nothing outside its run.
    is_inexact = "float" in old.dtype.name or old.dtype.kind == "c"
    if is_inexact and tolerance:
        tolerance = max(tolerance, _ROUNDINGS * float(ml_dtypes.finfo(old.dtype).eps))
    matches, summary = difference(new, old, tolerance, "was")
    if matches:
        return
    if (old.shape, old.dtype) != (new.shape, new.dtype):
        yield f"{label} {summary}"
    elif old.size <= _MOST_SHOWN:
        yield f"{label} was {spell(old)}, and is now {spell(new)} ({summary})"
    else:
        place = _worst(old, new) if is_inexact else np.argmax(old != new)
        index = list(map(int, np.unravel_index(place, old.shape)))
        was, now = old.flat[place], new.flat[place]
        yield f"{label} at {index} was {was!s}, and is now {now!s} ({summary})"


def _worst(old: Array, new: Array) -> np.intp:
    x, y = old.astype(np.complex128), new.astype(np.complex128)
    with np.errstate(all="ignore"):
        agree = (x == y) | (np.isnan(x) & np.isnan(y))
        return np.argmax(np.where(agree, 0, np.nan_to_num(abs(x - y), nan=np.inf)))


def spell(array: Array) -> str:
    """Small arrays in full, and others by their type."""
    if array.size > _MOST_SHOWN:
        return f"{array.dtype}{list(array.shape)}"
    return " ".join(np.array2string(array, separator=", ").split())
