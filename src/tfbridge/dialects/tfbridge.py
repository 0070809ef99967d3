"""Our own op: a run-time check, between lowering and its becoming part of a status result."""

from tfbridge.ir import Dialect, Operation, TensorType, i64, verifier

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
