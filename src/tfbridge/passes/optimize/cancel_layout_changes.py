"""Clean-up of the reshapes and transposes that other rewrites leave behind."""

from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.evaluation import constant_permutation
from tfbridge.ir import Operation, Rewrite, Rewriter, apply_patterns, function_pass, pattern_set

_patterns = pattern_set()


@function_pass("tfbridge-cancel-layout-changes")
def cancel_layout_changes(function: Operation) -> None:
    """Merges runs of reshapes and of transposes, and drops those that change nothing."""
    apply_patterns(function, _patterns, folding=False)


@_patterns(*traits.RESHAPE)
def _merge_reshapes(op: Operation, b: Rewriter) -> Rewrite:
    x, y = op.operands[0], op.result
    if not (x.type.is_static and y.type.is_static and x.type.size == y.type.size):
        return b.decline("its shapes are unknown or do not agree")
    if x.type is y.type:
        return x
    # A Pack that keeps the size has one operand.
    inner = x.defined_by(*traits.RESHAPE, "tf.Pack")
    source = inner.operands[0] if inner else None
    if source is None or not source.type.is_static or source.type.size != y.type.size:
        return None
    return tf.reshape(b, source, y.type.dims)


@_patterns("tf.Transpose")
def _merge_transposes(op: Operation, b: Rewriter) -> Rewrite:
    if (order := constant_permutation(op)) is None or op.operands[0].type.rank is None:
        return b.decline("its rank or permutation is unknown")
    x = op.operands[0]
    if order == sorted(order) and x.type is op.result.type:
        return x
    if x.type.is_static and op.result.type.is_static:
        moved = [axis for axis in order if x.type.dims[axis] != 1]
        if moved == sorted(moved):  # No element changes its place.
            return tf.reshape(b, x, op.result.type.dims)
    if (
        (inner := x.defined_by("tf.Transpose"))
        and (first := constant_permutation(inner))
        and inner.operands[0].type.rank
    ):
        return tf.transpose(b, inner.operands[0], [first[axis] for axis in order])
    return None
