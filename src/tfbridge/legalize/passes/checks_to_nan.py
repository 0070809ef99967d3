"""Run-time checks in a program that cannot raise an error."""

from __future__ import annotations

from tfbridge.dialects import func
from tfbridge.dialects.stablehlo.builder import HloBuilder
from tfbridge.dialects.tf.names import ALIASING_OUTPUT
from tfbridge.dialects.tfbridge import PASSED, failure_value, refuse_assumptions
from tfbridge.ir import Operation, Value, erase_dead_ops, function_pass, i1
from tfbridge.legalize.passes.checks_to_status import StatusThreader


@function_pass("tfbridge-checks-to-nan")
def checks_to_nan(function: Operation) -> None:
    """Makes a failed `tfbridge.check` show in the results: NaN, or the least value of their type.

    A loop stops once a check has failed, and variables then keep the values they came with. An
    assumption is refused, since TensorFlow would answer where it fails.
    """
    refuse_assumptions(function)
    if (passed := _FlagThreader(function).thread(function.body, None)) is None:
        return
    end = function.body.terminator
    b = HloBuilder.before(end)
    pairs = zip(function.body.arguments, func.argument_attributes(function), strict=True)
    before = {attributes.get(ALIASING_OUTPUT): argument for argument, attributes in pairs}
    for number, result in enumerate(end.operands):
        otherwise = before.get(number) or b.broadcast(
            b.scalar(failure_value(result.type.dtype), result.type.element), result.type.dims
        )
        end.set_operand(number, b.select(passed, result, otherwise))
    erase_dead_ops(function)


class _FlagThreader(StatusThreader):
    """Its status is a boolean. Many targets have no 64-bit integers, which tell checks apart."""

    def start(self, b: HloBuilder) -> Value:
        return b.scalar(True, i1)

    def after_check(self, b: HloBuilder, check: Operation, status: Value | None) -> Value:
        holds = _holds(b, check.operands[0])
        return holds if status is None else b.binary("and", status, holds)

    def has_passed(self, b: HloBuilder, status: Value) -> Value:
        return status


def _holds(b: HloBuilder, outcome: Value) -> Value:
    """Where the outcome is `PASSED`, from the condition that it was made of if that is in sight."""
    if (choice := outcome.defined_by("stablehlo.select")) and _is_passed(choice.operands[1]):
        return b.broadcast(choice.operands[0], outcome.type.dims)
    if least := outcome.defined_by("stablehlo.reduce"):
        outcomes = least.operands[0]
        return b.reduce("and", _holds(b, outcomes), True, range(len(outcomes.type.dims)))
    return b.compare("EQ", outcome, PASSED)


def _is_passed(value: Value) -> bool:
    while copy := value.defined_by("stablehlo.broadcast_in_dim", "stablehlo.convert"):
        value = copy.operands[0]
    constant = value.defined_by("stablehlo.constant")
    return constant is not None and bool((constant.attributes["value"].array == PASSED).all())
