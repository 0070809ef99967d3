"""Full loop unrolling, as a way to static shapes."""

from tfbridge.analysis.list_families import Families
from tfbridge.analysis.producers import inputs_of
from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import calls
from tfbridge.ir import Builder, Operation, module_pass
from tfbridge.passes.shapes.partial_evaluation import PartialEvaluator
from tfbridge.passes.shapes.shape_inference import shape_inference
from tfbridge.passes.state.containers.lengths import Lengths

_MOST_OPS = 20_000
"""What unrolling one loop may make."""


@module_pass("tfbridge-unroll-dynamic-loops")
def unroll_dynamic_loops(module: Operation) -> None:
    """Unrolls the loops whose shapes differ between iterations, if their trip count is known.

    It follows shape inference, and runs that again on the result.
    """
    for function in func.functions(module):
        while _unroll_some(function):
            shape_inference(module, strict=True)


def _unroll_some(function: Operation) -> bool:
    loops = [loop for loop in function.walk(calls.WHILE_REGION) if _is_dynamic(loop)]
    if not loops:
        return False
    trip_counts = Lengths(function, Families(function), PartialEvaluator(), _MOST_OPS).trip_counts
    changed = False
    for loop in loops:
        count = trip_counts[loop].exact if loop.parent is not None and loop in trip_counts else None
        if count is not None and count * len(list(loop.walk())) <= _MOST_OPS:
            _unroll(loop, count)
            changed = True
    return changed


def _is_dynamic(loop: Operation) -> bool:
    """Whether the fault is its own, and not that of the values that it starts with."""
    return all(value.type.is_static for value in inputs_of(loop)) and any(
        not type.is_static and not tf.is_resource(type)
        for op in (loop, *loop.walk())
        for type in op.result_types
    )


def _unroll(loop: Operation, count: int) -> None:
    condition, body = (region.entry for region in loop.regions)
    b, state = Builder.before(loop), list(loop.operands)
    for _ in range(count):
        b.clone_block(condition, state)
        state = b.clone_block(body, state)
    b.clone_block(condition, state)
    loop.replace(state)
