"""Removing the compiler's assumptions that hold for every input."""

from tfbridge.analysis.inequalities import sufficient_differences
from tfbridge.analysis.list_families import Families
from tfbridge.dialects.tf.inference import Known
from tfbridge.dialects.tfbridge import ASSUMPTION
from tfbridge.ir import Operation, erase_dead_ops, function_pass
from tfbridge.passes.shapes.partial_evaluation import PartialEvaluator
from tfbridge.passes.state.containers.lengths import BUDGET, Lengths


@function_pass("tfbridge-prove-assumptions")
def prove_assumptions(function: Operation) -> None:
    """Removes the assumptions that cannot fail, such as that a slice in a loop stays inside.

    One is proved if the condition of a loop or branch round it says as much, which also serves for
    open sizes, or else by running the function on intervals.
    """
    assumptions = [op for op in function.walk("tf.Assert") if ASSUMPTION in op.attributes]
    known = PartialEvaluator()
    doubted = [op for op in assumptions if not _follows_from_guards(op, known)]
    for budget in (0, BUDGET):  # Following each turn of a loop is the last resort.
        if doubted:
            may_fail = Lengths(function, Families(function), known, budget).may_fail
            doubted = [op for op in doubted if op.operands[0] in may_fail]
    if proved := set(assumptions).difference(doubted):
        for op in proved:
            op.erase()
        erase_dead_ops(function)


def _follows_from_guards(assumption: Operation, known: Known) -> bool:
    return any(each.is_trivial for each in sufficient_differences(assumption, known))
