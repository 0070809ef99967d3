"""Folds an op that is applied to its own result."""

from tfbridge.dialects.tf.op_defs import has_trait
from tfbridge.dialects.tf.replacing import if_substitutable
from tfbridge.ir import Operation, Value, folder


@folder("tf.*")
def _fold_repeat(op: Operation) -> Value | None:
    """f(f(x)) is f(x) for an idempotent op, and x for an involution."""
    if len(op.operands) != 1 or (inner := op.operands[0].defined_by(op.name)) is None:
        return None
    for trait, values in (("IsIdempotent", op.operands), ("IsInvolution", inner.operands)):
        if has_trait(op.name, trait):
            return if_substitutable(op, values[0])
    return None
