"""Where a value goes unchanged: through identities, into regions and functions, and out again."""

from collections.abc import Iterator, Sequence

from tfbridge.dialects import func
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.types import without_subtypes
from tfbridge.ir import Block, Operation, Value, region_flow

GRADIENT_MARK = "_shapes_gradient"
"""On an op that must stay as it is, since the function may be differentiated."""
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
    if op.name in WRAPPERS and number < len(given := op.body.terminator.operands):
        source = origin_in(op.body, given[number])
        return source if is_outside(op, source) else None
    return invariant_source(op.results[number]) if op.regions else None


def is_outside(op: Operation, value: Value) -> bool:
    """Whether `value` exists before `op` runs, given that `op` uses it."""
    holder = value.op or value.block.parent_op
    return holder is None or not op.contains(holder)


def invariant_source(value: Value) -> Value | None:
    """The value from outside that a result or a region's argument equals on every path."""
    op = value.op or value.block.parent_op
    sources = region_flow.region_sources(value, origin_in)
    return sources[0] if op and len(sources) == 1 and is_outside(op, sources[0]) else None


def is_loop_invariant(loop: Operation, number: int) -> bool:
    """Whether the carried value of this number stays what it was at the start."""
    if loop.regions:
        return invariant_source(loop.results[number]) is not None
    blocks = calls.loop_functions(loop)[1].regions[0].blocks
    if len(blocks) != 1:
        return False
    (body,) = blocks
    return origin_in(body, body.terminator.operands[number]) is body.arguments[number]


def forwarded_values(op: Operation) -> Iterator[tuple[Value, Value]] | None:
    """Pairs of values that may be one and the same; None if `op` does more than hand values on."""
    routes = _routes(op)
    return None if routes is None else (p for route in routes for p in zip(*route, strict=False))


def _routes(op: Operation) -> list[tuple[Sequence[Value], Sequence[Value]]] | None:
    if is_identity(op):
        return [(op.operands, op.results)]
    if op.name in WRAPPERS:
        return [(op.body.terminator.operands, op.results)]
    if op.name not in calls.CALLS and op.name not in calls.FUNCTIONAL_CONTROL_FLOW:
        return [(edge.values, edge.receivers) for edge in region_flow.edges_of(op)] or None
    functions = calls.called_functions(op)
    if not all(map(only_return, functions)):
        return None
    returning = calls.loop_functions(op)[1:] if op.name in calls.WHILES else functions
    passed = calls.passed_operands(op)
    return [
        *((passed, function.body.arguments) for function in functions),
        *((end.operands, op.results) for function in returning if (end := only_return(function))),
        *([(passed, op.results)] if op.name in calls.WHILES else []),
    ]
