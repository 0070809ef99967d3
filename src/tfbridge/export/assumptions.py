"""Proving the assumptions that depend on how open sizes are tied and bounded, in the trace."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from jax.errors import InconclusiveDimensionOperation

from tfbridge.analysis.inequalities import Term, sufficient_differences
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.inference import Known
from tfbridge.dialects.tfbridge import unproved
from tfbridge.export.size_conflicts import SizeConflict, symbols_of
from tfbridge.ir import Operation, Value


def prove(assumption: Operation, values: Mapping[Value, Any], known: Known) -> None:
    """Refuses the export unless it holds for all sizes. `values` are those traced so far."""
    margins = []
    for low, high, gap in sufficient_differences(assumption, known):
        below, above = _size(low, values), _size(high, values)
        if below is not None and above is not None:
            margins.append(np.array(above - below - gap, object))
    try:
        _expect_any_margin(margins)
    except Invalid:
        refusal = unproved(assumption)
        if symbols_of(margins):
            raise SizeConflict(refusal.diagnostics[0], _expect_any_margin, margins) from None
        raise refusal from None


def _size(term: Term, values: Mapping[Value, Any]) -> Any:
    """A number or a formula in symbols; None if it depends on the data."""
    if term is None:
        return 0
    if isinstance(term, tuple):
        return values[term[0]].shape[term[1]] if term[0] in values else None
    value = values.get(term)
    return value.item() if isinstance(value, np.ndarray) and value.size == 1 else None


def _expect_any_margin(margins: Sequence[Any]) -> None:
    for margin in margins:
        try:
            if margin.item() >= 0:
                return
        except InconclusiveDimensionOperation:
            continue
    raise Invalid("may fail")
