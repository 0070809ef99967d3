"""Keeping an iterator's steps in order with the state that its dataset's functions use."""

from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tfbridge import CALLS_STATEFUL
from tfbridge.ir import Operation, module_pass


@module_pass("tfbridge-order-iterators")
def order_iterators(module: Operation) -> None:
    """Gives each step of an iterator unknown effects, if a dataset's function may use state.

    A dataset is lazy, so its functions read and write when an element is asked for.
    """
    functions = {each for op in module.walk(*traits.DATASET) for each in calls.called_functions(op)}
    reached = calls.reached_ops(functions, set(functions))
    if not all(op.spec.pure or op.spec.terminator for op in reached):
        for op in module.walk(*traits.ITERATOR_STEP):
            op.attributes[CALLS_STATEFUL] = True
