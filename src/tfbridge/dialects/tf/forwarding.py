"""Where a value goes unchanged: through identities, into regions and functions, and out again."""

from collections.abc import Iterator, Sequence

from tfbridge.dialects import func
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.types import without_subtypes
from tfbridge.ir import Block, Operation, Value

GRADIENT_MARK = "_shapes_gradient"
"""On an identity that must stay where it is, since the function may be differentiated."""
CASTS = ("tf.Cast", "tensor.cast")
WRAPPERS = ("tf_executor.graph", "tf_executor.island", "tf_device.launch", "tf_device.cluster")
"""They run their one block once, and give what it ends with."""


def is_identity(op: Operation) -> bool:
    """Whether each result is the operand of the same number, whatever is known of its shape."""
    if op.name in CASTS:
        source, target = op.operands[0].type.element, op.results[0].type.element
        return without_subtypes(source) is without_subtypes(target)
    return op.name in traits.IDENTITY and GRADIENT_MARK not in op.attributes


def only_return(function: Operation) -> Operation | None:
    """None for a function with no body, or with several ways out."""
    ends = [block.terminator for block in function.regions[0].blocks]
    returns = [end for end in ends if end.name == func.RETURN]
    return returns[0] if len(returns) == 1 else None


def origin_in(block: Block, value: Value) -> Value:
    """Follows `value` back through the ops of `block` that only hand it on."""
    while (op := value.op) is not None and op.parent is block:
        if (source := _handed_on(op, value.index)) is None:
            break
        value = source
    return value


def _handed_on(op: Operation, number: int) -> Value | None:
    if is_identity(op):
        return op.operands[number]
    if op.name == calls.WHILE_REGION:
        return op.operands[number] if is_loop_invariant(op, op.regions[1].entry, number) else None
    if op.name not in (*calls.CONDITIONAL_REGIONS, *WRAPPERS):
        return None
    blocks = [region.entry for region in op.regions]
    if number >= len(blocks[0].terminator.operands):
        return None
    first, *others = (origin_in(block, block.terminator.operands[number]) for block in blocks)
    return first if first.block is not blocks[0] and all(each is first for each in others) else None


def is_loop_invariant(loop: Operation, body: Block, number: int) -> bool:
    """Whether the carried value of this number stays what it was at the start."""
    source = origin_in(body, body.terminator.operands[number])
    return source is body.arguments[number] or source is loop.operands[number]


def forwarded_values(op: Operation) -> Iterator[tuple[Value, Value]] | None:
    """Pairs of values that may be one and the same; None if `op` does more than hand values on."""
    routes = _routes(op)
    return None if routes is None else (p for route in routes for p in zip(*route, strict=False))


def _routes(op: Operation) -> list[tuple[Sequence[Value], Sequence[Value]]] | None:
    if is_identity(op):
        return [(op.operands, op.results)]
    if op.name in (*calls.CONDITIONAL_REGIONS, *WRAPPERS):
        return [(region.entry.terminator.operands, op.results) for region in op.regions]
    if op.name == calls.WHILE_REGION:
        entries = [region.entry for region in op.regions]
        ends = [entries[1].terminator]
    elif op.name in (*calls.CALLS, *calls.FUNCTIONAL_CONTROL_FLOW):
        functions = calls.called_functions(op)
        if not all(map(only_return, functions)):
            return None
        entries = [function.body for function in functions]
        returning = calls.loop_functions(op)[1:] if op.name in calls.WHILES else functions
        ends = [end for function in returning if (end := only_return(function))]
    else:
        return None
    passed = calls.passed_operands(op)
    return [
        *((passed, entry.arguments) for entry in entries),
        *((end.operands, op.results) for end in ends),
        *([(passed, op.results)] if op.name in (*calls.WHILES, calls.WHILE_REGION) else []),
    ]
