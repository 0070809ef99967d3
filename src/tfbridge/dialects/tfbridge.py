"""Our own op: a run-time check, between lowering and its becoming part of a status result."""

from typing import Any

import ml_dtypes
import numpy as np

from tfbridge.ir import Dialect, Operation, TensorType, error_at, i64, verifier

CHECK = "tfbridge.check"
"""Its operand is `PASSED`, or else a number within `DETAIL_LIMIT` for the `{}` of its `message`."""
ASSUMPTION = "tfbridge.assumption"
"""On a check or a `tf.Assert`: the compiler's own, not a test of the input. It is never dropped.

A call in which it fails goes to the general tier, and an export that has one is refused.
"""

PASSED = 1 << 62
DETAIL_LIMIT = 1 << 40
STATUS_TYPE = TensorType((), i64)

dialect = Dialect("tfbridge")
dialect.declare("check", operands=1, results=0, properties="message")


@verifier(CHECK)
def _verify_check(op: Operation) -> None:
    if op.operands[0].type is not STATUS_TYPE or not isinstance(op.attributes.get("message"), str):
        raise op.error(f"needs a {STATUS_TYPE} operand and a string attribute 'message'")


def failure_value(dtype: np.dtype[Any]) -> Any:
    """What fills a result of an exported program once a check has failed."""
    if dtype.kind == "b":
        return False
    if "int" in dtype.name:
        return ml_dtypes.iinfo(dtype).min
    return complex(np.nan, np.nan) if dtype.kind == "c" else np.nan


def refuse_assumptions(function: Operation) -> None:
    """For an export, which has no other way to run a call in which one fails."""
    for op in function.walk(CHECK, "tf.Assert"):
        if ASSUMPTION in op.attributes:
            raise error_at(
                op.location,
                "cannot be exported, since nothing proves that it stays inside its tensor or list",
                "TensorFlow would shorten such a slice, or lengthen such a list, and so change a "
                "shape; keep its indices in range, or run the model with `load`",
            )
