"""`tf.Assert`."""

from tfbridge.dialects.tf.evaluation import constant_array
from tfbridge.ir import Operation, Rewrite, Rewriter, canonicalizer


@canonicalizer("tf.Assert")
def _drop_assertion_that_holds(op: Operation, b: Rewriter) -> Rewrite:
    condition = constant_array(op.operands[0])
    if condition is None or condition.size != 1 or not condition.item():
        return None
    op.erase()
    return True
