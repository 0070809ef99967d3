"""Freezing of a SavedModel's variables, after `optimize_global_tensors.py`."""

from collections.abc import Iterator

from tfbridge.analysis.call_graph import CallGraph
from tfbridge.dialects import func, tf, tf_saved_model
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.variables import READ
from tfbridge.ir import Builder, DenseArray, Operation, Value, i32, module_pass
from tfbridge.passes.state import editing
from tfbridge.passes.state.variables.handles import forward_handles, forward_results
from tfbridge.passes.state.variables.usage import replace_read

_Frozen = dict[Value, Operation]
"""The arguments that always stand for one immutable global tensor, and that tensor."""


@module_pass("tf-saved-model-freeze-global-tensors")
def freeze_global_tensors(module: Operation, *, allow_mutable_tensors: bool = False) -> None:
    """Turns the reads of immutable global tensors into constants, in callees too.

    Any other global tensor is an error, unless `allow-mutable-tensors` is set.
    """
    if not tf_saved_model.has_semantics(module):
        return
    for tensor in () if allow_mutable_tensors else tf_saved_model.global_tensors(module):
        if tf_saved_model.is_mutable(tensor):
            raise tensor.error(
                "is mutable, so it cannot become a constant",
                "run tf-saved-model-optimize-global-tensors first, or set allow-mutable-tensors",
            )
    graph = CallGraph(module)
    frozen = _find_frozen(graph)
    _replace_arguments(frozen, graph)
    for tensor in dict.fromkeys(frozen.values()):
        tensor.erase()
    if not allow_mutable_tensors and tf_saved_model.global_tensors(module):
        raise module.error(
            "has global tensors that no function reads",
            "run tf-saved-model-optimize-global-tensors first",
        )


def _find_frozen(graph: CallGraph) -> _Frozen:
    frozen = _Frozen()
    sources: dict[Value, set[Operation | None]] = {}
    for function in filter(func.has_body, graph.top_down):
        for number, symbol in tf_saved_model.bound_inputs(function).items():
            is_tensor = symbol.name == tf_saved_model.GLOBAL_TENSOR
            if is_tensor and not tf_saved_model.is_mutable(symbol):
                sources[function.body.arguments[number]] = {symbol}
        for argument in function.body.arguments if function not in graph.recursive else ():
            tensor, *others = sources.get(argument, {None})
            if tensor is not None and not others:
                frozen[argument] = tensor
        if not frozen.keys().isdisjoint(function.body.arguments):
            forward_handles(function)
            for loop in function.walk(*calls.WHILES):
                forward_results(loop, editing.functions_of(loop))
        for handle, receiver in _passed_handles(function):
            sources.setdefault(receiver, set()).add(frozen.get(handle))
    return frozen


def _passed_handles(function: Operation) -> Iterator[tuple[Value, Value]]:
    """Each handle that it gives to another function, with the argument that gets it."""
    for op in function.walk():
        for number, operand in enumerate(op.operands):
            if tf.is_resource(operand.type):
                yield from ((operand, each) for each in editing.receivers(op, number))


def _replace_arguments(frozen: _Frozen, graph: CallGraph) -> None:
    dropped: dict[Operation, set[int]] = {}
    for argument in frozen:
        for user, number in argument.uses:
            if user.name != READ:
                _check_only_passed(user, number, frozen, graph)
                dropped.setdefault(user, set()).add(number)
    for argument, tensor in frozen.items():
        if reads := [user for user in argument.users if user.name == READ]:
            b = Builder.at_start(argument.block, tensor.location)
            constant = tf.constant(b, tensor.attributes["value"])
            for read in reads:
                replace_read(read, constant)
    for user, numbers in dropped.items():
        _stop_passing(user, numbers)
    for block in {argument.block for argument in frozen}:
        editing.drop_arguments(block, {each.index for each in block.arguments if each in frozen})


def _check_only_passed(user: Operation, number: int, frozen: _Frozen, graph: CallGraph) -> None:
    receivers = editing.receivers(user, number)
    if receivers and all(each in frozen for each in receivers):
        return
    function = user.parent_op
    if user.name == func.RETURN and function is not None and user.operands[number].index == number:
        users = graph.users[function]
        if users and all(each.name in calls.WHILES for each in users):
            return
    raise user.error("uses an immutable global tensor in a way that a constant cannot stand for")


def _stop_passing(user: Operation, numbers: set[int]) -> None:
    if user.name == func.RETURN:
        editing.drop_returned(user.block, numbers)
        return
    editing.drop_operands(user, numbers)
    if user.name in calls.WHILES:
        editing.drop_results(user, numbers)
    elif sizes := user.attributes.get("operandSegmentSizes"):
        batched = sizes[0] - sum(number < sizes[0] for number in numbers)
        counts = (batched, len(user.operands) - batched)
        user.attributes["operandSegmentSizes"] = DenseArray(counts, i32)
