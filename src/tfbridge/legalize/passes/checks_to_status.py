"""Run-time checks as one more result of the program."""

from __future__ import annotations

from tfbridge.dialects import func
from tfbridge.dialects.stablehlo.builder import HloBuilder
from tfbridge.dialects.status import FAILED_BELOW, SPACING
from tfbridge.dialects.tf.names import ALIASING_OUTPUT
from tfbridge.dialects.tfbridge import ASSUMPTION, CHECK, HOST_FAULT, PASSED
from tfbridge.ir import Block, Operation, Value, function_pass, i64
from tfbridge.ir.region_flow import edges_of, is_loop
from tfbridge.legalize.native.collectives import all_reduce

CHECKS = "tfbridge.checks"
"""On the status result: for each check, its place, its message, and its kind."""
LOCKSTEP = "tfbridge.in_step"
"""On a function or a loop that all replicas must leave together, with one status."""


@function_pass("tfbridge-checks-to-status")
def checks_to_status(function: Operation) -> None:
    """Turns `tfbridge.check` ops into a last result, which says which check failed first.

    A loop stops once a check has failed, and variables then keep the values they came with.
    """
    threader = StatusThreader(function)
    if (status := threader.thread(function.body, None)) is None:
        return
    end = function.body.terminator
    b = HloBuilder.before(end)
    status = _agreed(b, function, status)
    passed = threader.has_passed(b, status)
    attributes = func.argument_attributes(function)
    for argument in function.body.arguments:
        number = attributes[argument.index].get(ALIASING_OUTPUT)
        if number is not None and end.operands[number].type is argument.type:
            end.set_operand(number, b.select(passed, end.operands[number], argument))
    func.add_result(function, status, {CHECKS: tuple(threader.checks)})


def _agreed(b: HloBuilder, op: Operation, status: Value) -> Value:
    return all_reduce(b, status, "minimum") if LOCKSTEP in op.attributes else status


class StatusThreader:
    """Carries a status from check to check, and through loops and branches."""

    def __init__(self, function: Operation) -> None:
        self.checks: list[tuple[str, str, str]] = []
        self._holders = {holder for op in function.walk(CHECK) for holder in op.ancestors()}

    def start(self, b: HloBuilder) -> Value:
        return b.scalar(PASSED, i64)

    def after_check(self, b: HloBuilder, check: Operation, status: Value | None) -> Value:
        outcome = b.add(check.operands[0], len(self.checks) * SPACING)
        kind = next((each for each in (ASSUMPTION, HOST_FAULT) if each in check.attributes), "")
        self.checks.append((check.location.describe(), check.attributes["message"], kind))
        return outcome if status is None else b.minimum(status, outcome)

    def has_passed(self, b: HloBuilder, status: Value) -> Value:
        return b.compare("GE", status, FAILED_BELOW)

    def thread(self, block: Block, status: Value | None) -> Value | None:
        """The status at the end of the block, given that at its start; None if nothing can fail."""
        for op in block.ops:
            if op.name == CHECK:
                status = self.after_check(HloBuilder.before(op), op, status)
                op.erase()
            elif op in self._holders:
                start = status or self.start(HloBuilder.before(op))
                if is_loop(op):
                    status = self._loop(op, start)
                elif edges_of(op):
                    status = self._branches(op, start)
                else:
                    raise op.error("holds a run-time check, which cannot leave it")
        return status

    def _branches(self, op: Operation, status: Value) -> Value:
        for region in op.regions:
            region.entry.terminator.append_operand(self.thread(region.entry, status) or status)
        return op.append_result(status.type)

    def _loop(self, op: Operation, status: Value) -> Value:
        condition, body = (region.entry for region in op.regions)
        # A condition can return nothing else, so its checks are made once more after the loop.
        after = HloBuilder.after(op)
        repeated = op.regions[0].clone().entry if any(condition.walk(CHECK)) else None
        results = op.results
        op.append_operand(status)
        so_far = condition.add_argument(status.type)
        b, end = HloBuilder.before(condition.terminator), condition.terminator
        agreed = _agreed(b, op, self.thread(condition, so_far) or so_far)
        passed = self.has_passed(b, agreed)
        end.set_operand(0, b.binary("and", end.operands[0], passed))
        so_far = body.add_argument(status.type)
        body.terminator.append_operand(self.thread(body, so_far) or so_far)
        status = op.append_result(status.type)
        if repeated is not None:
            self._holders.update(h for check in repeated.walk(CHECK) for h in check.ancestors())
            repeated.terminator.set_operands([self.thread(repeated, status) or status])
            (last,) = after.inline_block(repeated, results)
            # After a failure the state is garbage, and the condition's checks mean nothing.
            status = after.select(self.has_passed(after, status), last, status)
        return status
