"""`tf.FakeParam`, which one branch yields in place of a value that only another computes."""

from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.attributes import ShapeAttr
from tfbridge.dialects.tf.forwarding import is_outside
from tfbridge.ir import Operation, Rewrite, Rewriter, canonicalizer

_HARMLESS_ALLOCATIONS = ("tf.StackV2", "tf.TensorArrayV3", "tf.VarHandleOp")


@canonicalizer("tf.FakeParam")
def _take_value_of_other_branch(op: Operation, b: Rewriter) -> Rewrite:
    """Then all branches agree, and constants and handles need not pass through the conditional."""
    conditional = op.parent_op
    if conditional is None or conditional.name not in calls.CONDITIONAL_REGIONS:
        return None
    if op.result.use_count != 1 or op.users[0] is not op.block.terminator:
        return None
    ((_, number),) = op.result.uses
    for region in conditional.regions:
        value = region.entry.terminator.operands[number]
        allocation = (
            value.defined_by(*_HARMLESS_ALLOCATIONS) if value.block is region.entry else None
        )
        if allocation and all(is_outside(conditional, x) for x in allocation.operands):
            allocation.move_before(conditional)
        if is_outside(conditional, value):
            return value
    return None


@canonicalizer("tf.FakeParam")
def _record_inferred_shape(op: Operation, b: Rewriter) -> Rewrite:
    shape = ShapeAttr(op.result.type.shape)
    if not op.result.type.is_static or op.attributes.get("shape") == shape:
        return None
    op.attributes["shape"] = shape
    return True
