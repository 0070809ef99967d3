"""The counted loop of a GraphDef as a While."""

from tfbridge.dialects.tf import build, calls, constant
from tfbridge.dialects.tf.variables import require
from tfbridge.ir import Block, Builder, Operation, Region, Value, function_pass, i64


@function_pass("tfbridge-for-to-while")
def for_to_while(function: Operation) -> None:
    """Rewrites each For as a WhileRegion that calls its body."""
    for op in function.walk("tf.For"):
        _convert(op)


def _convert(op: Operation) -> None:
    b, body = Builder.before(op), calls.function_of(op, "body")
    start, limit, delta = (build(b, "Cast", each, DstT=i64) for each in op.operands[:3])
    direction = build(b, "Sign", delta)

    def remaining(b: Builder, counter: Value) -> Value:
        return build(b, "Mul", build(b, "Sub", limit, counter), direction)

    heading = build(b, "Sign", build(b, "Sub", limit, start))
    ends = build(
        b, "LogicalOr", build(b, "Equal", heading, direction), build(b, "Equal", start, limit)
    )
    require(b, ends, "the step of a For does not lead from its start to its limit")
    types = [start.type, *op.result_types]
    test, iteration = Block(types), Block(types)
    inner = Builder.at_end(test, op.location)
    distance = remaining(inner, test.arguments[0])
    predicate = build(inner, "Greater", distance, constant(inner, 0, i64))
    inner.create(calls.YIELD, [calls.cast(inner, predicate, calls.PREDICATE)])
    inner = Builder.at_end(iteration, op.location)
    results = calls.build_call(inner, body, iteration.arguments).results
    following = build(inner, "AddV2", iteration.arguments[0], delta)
    inner.create(calls.YIELD, calls.cast_all(inner, [following, *results], types))
    initial, regions = [start, *op.operands[3:]], [Region(test), Region(iteration)]
    loop = b.create(calls.WHILE_REGION, initial, types, calls.loop_attributes(op), regions)
    op.replace(loop.results[1:])
