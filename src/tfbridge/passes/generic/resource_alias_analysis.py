"""A test pass that prints what `analysis/resource_aliases.py` finds."""

from collections.abc import Iterator

from tfbridge.analysis.resource_aliases import ResourceAliasAnalysis
from tfbridge.dialects import func
from tfbridge.dialects.tf.types import handles
from tfbridge.ir import Operation, Value, module_pass


@module_pass("tf-test-resource-alias-analysis")
def resource_alias_analysis(module: Operation) -> None:
    """Numbers every resource handle, and reports in remarks which others may be the same."""
    analysis = ResourceAliasAnalysis(module)
    for function in func.functions(module):
        found = list(_handles_in(function))
        numbers = {value: number for number, (_, _, value) in enumerate(found)}
        for op, place, value in found:
            if analysis.is_unknown(value):
                aliases = "Unknown"
            else:
                aliases = ", ".join(map(str, sorted(numbers[v] for v in analysis.aliases(value))))
            op.remark(f"{place} #{value.index}, ID {numbers[value]} : {aliases}")


def _handles_in(function: Operation) -> Iterator[tuple[Operation, str, Value]]:
    for op in (*function.walk(post_order=True), function):
        for number, region in enumerate(op.regions):
            for argument in handles(region.entry.arguments) if region.blocks else ():
                yield op, f"Region #{number}, Arg", argument
        for result in handles(op.results):
            yield op, "Result", result
