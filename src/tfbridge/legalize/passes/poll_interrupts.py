"""A way to end a loop from outside, which XLA lacks."""

from tfbridge.analysis.intervals import conjuncts
from tfbridge.dialects import func, tf
from tfbridge.dialects.stablehlo.builder import HloBuilder, ints
from tfbridge.dialects.tfbridge import INTERRUPT, INTERRUPT_TYPE
from tfbridge.ir import Operation, i32, module_pass
from tfbridge.legalize.raising.reading import keyword

# A loop with no more iterations than this ends soon enough by itself.
_MOST_UNPOLLED = 1 << 12


@module_pass("tfbridge-poll-interrupts")
def poll_interrupts(module: Operation) -> None:
    """Ends each long loop of `@main` once a new last argument, a buffer of zeros, is overwritten.

    Each iteration reads another byte of it, so that the read is not hoisted out of the loop.
    """
    main = func.main_of(module)
    if not (loops := [op for op in main.walk("stablehlo.while") if not _is_short(op)]):
        return
    flags = func.add_argument(main, INTERRUPT_TYPE, {INTERRUPT: True})
    for loop in loops:
        condition, body = (region.entry for region in loop.regions)
        loop.append_operand(zero := HloBuilder.before(loop).scalar(0, i32))
        loop.append_result(zero.type)
        b = HloBuilder.before(body.terminator)
        body.terminator.append_operand(b.add(body.add_argument(zero.type), 1))
        b, end = HloBuilder.before(condition.terminator), condition.terminator
        place = b.binary("and", condition.add_argument(zero.type), INTERRUPT_TYPE.size - 1)
        flag = b.hlo(
            "dynamic_slice", [flags, place], flags.type.with_shape([1]), slice_sizes=ints([1])
        )
        end.set_operand(
            0, b.binary("and", end.operands[0], b.compare("EQ", b.reshape(flag, ()), 0))
        )


def _is_short(loop: Operation) -> bool:
    """Whether its condition keeps a counter, which goes up by one, below a nearby constant."""
    condition, body = (region.entry for region in loop.regions)
    for test in conjuncts(condition.terminator.operands[0], "stablehlo.and"):
        if keyword(test, "comparison_direction") != "LT" or test.name != "stablehlo.compare":
            continue
        counter, limit = test.operands
        if counter not in condition.arguments:
            continue
        step = body.terminator.operands[counter.index].defined_by("stablehlo.add")
        if step and step.operands[0] is body.arguments[counter.index]:
            values = loop.operands[counter.index], limit, step.operands[1]
            first, last, stride = map(tf.constant_ints, values)
            if first and last and stride == [1] and last[0] - first[0] <= _MOST_UNPOLLED:
                return True
    return False
