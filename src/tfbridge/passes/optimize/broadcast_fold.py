"""Folding of explicit broadcasts into the ops that broadcast implicitly."""

from contextlib import suppress

from tfbridge.dialects import tf
from tfbridge.dialects.tf import dimensions, traits
from tfbridge.ir import Operation, Rewrite, Rewriter, apply_patterns, function_pass, pattern_set

_patterns = pattern_set()


@function_pass("tf-broadcast-fold")
def broadcast_fold(function: Operation) -> None:
    """Bypasses a BroadcastTo whose user would broadcast to the same shape unaided."""
    apply_patterns(function, _patterns, top_down=False)


def _fixed_axes(op: Operation) -> int | None:
    """How many of the last axes take no part in broadcasting; None if it does not broadcast."""
    if op.name == "tf.BatchMatMulV2":
        return 2
    if op.name in traits.EQUALITY:
        return 0 if tf.attribute(op, "incompatible_shape_error") else None
    return 0 if tf.has_trait(op.name, "ResultsBroadcastableShape") else None


def _split(dims: tuple[int, ...], fixed: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
    at = max(len(dims) - fixed, 0)
    return dims[:at], dims[at:]


@_patterns("tf.*")
def _bypass_broadcast(op: Operation, b: Rewriter) -> Rewrite:
    if len(op.operands) != 2 or len(op.results) != 1 or (fixed := _fixed_axes(op)) is None:
        return None
    for number, operand in enumerate(op.operands):
        if (broadcast := operand.defined_by("tf.BroadcastTo")) is None:
            continue
        source = broadcast.operands[0]
        types = [value.type for value in (source, op.operands[1 - number], op.result)]
        if not all(type.is_static for type in types):
            continue
        (narrow, matrix), (other, _), (wanted, _) = (_split(type.dims, fixed) for type in types)
        keeps_matrix = not fixed or (matrix and (operand.type.shape or ())[-fixed:] == matrix)
        with suppress(tf.Invalid):
            if keeps_matrix and dimensions.broadcast(narrow, other) == wanted:
                op.set_operand(number, source)
                return True
    return None
