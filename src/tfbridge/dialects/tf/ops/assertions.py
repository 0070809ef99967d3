"""`tf.Assert`."""

from tfbridge.dialects.tf.evaluation import constant_array
from tfbridge.ir import Operation, Rewrite, Rewriter, canonicalizer


@canonicalizer("tf.Assert")
def _drop_assertion_that_holds(op: Operation, b: Rewriter) -> Rewrite:
    condition = constant_array(op.operands[0])
    holds = condition is not None and condition.size == 1 and condition.item()
    return () if holds else None
