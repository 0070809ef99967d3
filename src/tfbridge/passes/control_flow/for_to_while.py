"""The counted loop of a GraphDef as a While."""

from tfbridge.dialects.tf import build, calls
from tfbridge.dialects.tf.variables import require
from tfbridge.ir import Builder, Operation, function_pass, i64
from tfbridge.passes.state.variables.terms import Term


@function_pass("tfbridge-for-to-while")
def for_to_while(function: Operation) -> None:
    """Rewrites each For as a WhileRegion that calls its body."""
    for op in function.walk("tf.For"):
        _convert(op)


def _convert(op: Operation) -> None:
    b, body = Builder.before(op), calls.function_of(op, "body")
    start, limit, delta = (build(b, "Cast", each, DstT=i64) for each in op.operands[:3])
    direction, heading = Term(b, delta).sign(), (Term(b, limit) - Term(b, start)).sign()
    ends = heading.apply("Equal", direction) | Term(b, build(b, "Equal", start, limit))
    require(b, ends.value, "the step of a For does not lead from its start to its limit")

    initial, types = [start, *op.operands[3:]], [start.type, *op.result_types]
    loop, test, step = calls.new_loop(b, initial, calls.loop_attributes(op), types)
    remains = (Term(test, limit) - Term(test, test.block.arguments[0])) * direction > 0
    test.create(calls.YIELD, [calls.cast(test, remains.value, calls.PREDICATE)])
    results = calls.build_call(step, body, step.block.arguments).results
    following = build(step, "AddV2", step.block.arguments[0], delta)
    step.create(calls.YIELD, calls.cast_all(step, [following, *results], types))
    op.replace(loop.results[1:])
