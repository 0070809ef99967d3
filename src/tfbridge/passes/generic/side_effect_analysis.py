"""A test pass that prints what `analysis/side_effects.py` finds."""

from collections.abc import Iterable, Mapping

from tfbridge.analysis.side_effects import SideEffectAnalysis
from tfbridge.dialects import func
from tfbridge.ir import Operation, module_pass


@module_pass("tf-test-side-effect-analysis")
def side_effect_analysis(module: Operation) -> None:
    """Numbers every op, and reports in remarks which ops run directly before and after it."""
    analysis = SideEffectAnalysis(module)
    for function in func.functions(module):
        numbers = {op: n for n, op in enumerate((*function.walk(post_order=True), function))}
        for op, number in numbers.items():
            op.remark(f"ID: {number}")
            if earlier := analysis.predecessors(op):
                op.remark(f"Predecessors: {_listed(earlier, numbers)}")
            if later := analysis.successors(op):
                op.remark(f"Successors: {_listed(later, numbers)}")
            if op.name == func.RETURN:
                op.remark(f"Sinks: {_listed(analysis.sinks(function), numbers)}")


def _listed(ops: Iterable[Operation], numbers: Mapping[Operation, int]) -> str:
    return "{" + ",".join(str(numbers[op]) for op in ops) + "}"
