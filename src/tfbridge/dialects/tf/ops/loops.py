"""Simplifying what a loop carries."""

from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.forwarding import is_loop_invariant
from tfbridge.dialects.tf.replacing import can_replace
from tfbridge.dialects.tf.types import is_reference, refine
from tfbridge.ir import Operation, Rewrite, Rewriter, canonicalizer


@canonicalizer(calls.WHILE_REGION)
def _cast_initial_values(op: Operation, b: Rewriter) -> Rewrite:
    """Spells out the cast of an operand that knows less than both regions do."""
    changed = False
    arguments = (region.entry.arguments for region in op.regions)
    for number, (operand, tested, taken) in enumerate(zip(op.operands, *arguments, strict=True)):
        exact = refine(operand.type, taken.type)
        if tested.type is taken.type and exact is not None and exact is not operand.type:
            op.set_operand(number, calls.cast(b, operand, exact))
            changed = True
    return True if changed else None


@canonicalizer(calls.WHILE_REGION)
def _drop_idle_values(op: Operation, b: Rewriter) -> Rewrite:
    """Values that never change are used directly, and those that nothing reads are not carried."""
    condition, body = (region.entry for region in op.regions)
    answer, *forwarded = condition.terminator.operands
    condition.terminator.set_operands([answer])
    kept, changed = [], False
    for number, operand in enumerate(op.operands):
        carriers = condition.arguments[number], body.arguments[number], op.results[number]
        if is_loop_invariant(op, number):
            for each in carriers:
                reads_variable = is_reference(each.type) != is_reference(operand.type)
                if each.use_count and not reads_variable and can_replace(each, operand):
                    each.replace_uses(operand)
                    changed = True
        if any(carrier.use_count for carrier in carriers):
            kept.append(number)
    changed |= len(kept) < len(op.operands)
    answer = condition.terminator.operands[0]
    body.terminator.set_operands([body.terminator.operands[number] for number in kept])
    for block in (condition, body):
        block.set_arguments([block.arguments[number] for number in kept])
    condition.terminator.set_operands([answer, *(condition.arguments if forwarded else ())])
    op.set_operands([op.operands[number] for number in kept])
    op.set_results([op.results[number] for number in kept])
    return True if changed else None
