"""Mutability analysis for a SavedModel's variables, which freezing relies on."""

from collections.abc import Iterator

from tfbridge.dialects import func, tf, tf_saved_model
from tfbridge.dialects.builtin import MODULE
from tfbridge.dialects.tf.forwarding import WRAPPERS, is_identity
from tfbridge.dialects.tf.variables import READ
from tfbridge.ir import Operation, Value, is_loop, module_pass
from tfbridge.ir.ordering import reachable
from tfbridge.ir.region_flow import carriers, edges_of
from tfbridge.passes.state.editing import drop_arguments, receivers

_TRANSPARENT = (func.FUNC, *WRAPPERS, MODULE)


@module_pass("tf-saved-model-optimize-global-tensors")
def optimize_global_tensors(module: Operation) -> None:
    """Marks the global tensors that nothing can write as immutable, and removes unused ones.

    An exported one stays as it is, since its user may read or set it.
    """
    if not tf_saved_model.has_semantics(module):
        return
    handles: dict[Operation, list[Value]] = {g: [] for g in tf_saved_model.global_tensors(module)}
    for function in func.functions(module):
        unused = set()
        for number, symbol in tf_saved_model.bound_inputs(function).items():
            argument = function.body.arguments[number]
            if not argument.use_count:
                unused.add(number)
            elif symbol in handles:
                handles[symbol].append(argument)
        drop_arguments(function.body, unused)
    for tensor, arguments in handles.items():
        if tf_saved_model.is_exported(tensor):
            continue
        if not arguments:
            tensor.erase()
        elif tensor.attributes["type"].is_static and not _may_be_written(arguments):
            tensor.attributes.pop("is_mutable", None)


def _may_be_written(handles: list[Value]) -> bool:
    def copies(handle: Value) -> Iterator[Value]:
        return (each for use in handle.uses for each in _copies(*use) or ())

    return any(_copies(*use) is None for each in reachable(handles, copies) for use in each.uses)


def _copies(user: Operation, number: int) -> list[Value] | None:
    """Where `user` hands its operand on to; None if it may write through it."""
    if not all(each.name in _TRANSPARENT or edges_of(each) for each in user.ancestors()):
        return None
    if user.name == READ:
        return []
    if is_identity(user):
        return [user.results[number]]
    if carried := carriers(user, number):
        return carried
    if user.spec.terminator:
        # Handing back an argument in its own place, as a loop's body does, tells nothing new.
        operand = user.operands[number]
        holder = user.block.parent_op
        may_repeat = holder is not None and (holder.name == func.FUNC or is_loop(holder))
        return [] if may_repeat and operand.op is None and operand.index == number else None
    if not (found := receivers(user, number)):
        return None
    return [*found, *(each for each in user.results if tf.is_resource(each.type))]
