"""Running calls, conditionals and loops."""

from tfbridge.dialects import func, tf_device
from tfbridge.dialects.tf import calls
from tfbridge.executor.planner import (
    Planner,
    Reader,
    Results,
    Starter,
    are_references,
    coroutine_planner,
    op_planner,
)
from tfbridge.executor.scans import plan_scan
from tfbridge.executor.steps import Registers
from tfbridge.ir import Operation
from tfbridge.kernels.cells import dereferenced

_CALLS = {**calls.CALLS, tf_device.LAUNCH_FUNC: "func"}


@op_planner("tensor.cast")
def _forward(planner: Planner, op: Operation) -> Reader:
    return planner.reader(op.operands)


@coroutine_planner(*_CALLS)
def _call(planner: Planner, op: Operation) -> Starter:
    callee, plan = calls.function_of(op, _CALLS[op.name]), planner.executor.plan
    if not func.has_body(callee):
        raise op.error("calls a function that has no body")
    read = planner.reader(calls.passed_operands(op))
    return lambda registers: plan(callee)(read(registers))


@coroutine_planner(*calls.CONDITIONALS)
def _functional_conditional(planner: Planner, op: Operation) -> Starter:
    branches, plan = calls.branch_functions(op), planner.executor.plan
    choose, read = planner.reader(op.operands[:1]), planner.reader(op.operands[1:])
    return lambda registers: plan(branches[calls.chosen_branch(op, *choose(registers))])(
        read(registers)
    )


@coroutine_planner(*calls.WHILES)
def _functional_loop(planner: Planner, op: Operation) -> Starter:
    (condition, body), plan = calls.loop_functions(op), planner.executor.plan
    start = planner.reader(op.operands)

    def run(registers: Registers) -> Results:
        values = start(registers)
        while calls.is_true(*(yield from plan(condition)(values))):
            values = yield from plan(body)(values)
        return values

    return run


@coroutine_planner(*calls.CONDITIONAL_REGIONS)
def _conditional(planner: Planner, op: Operation) -> Starter:
    read = planner.reader(op.operands)
    bodies = [planner.body(region.entry, op.results) for region in op.regions]
    return lambda registers: bodies[calls.chosen_branch(op, *read(registers))](registers, ())


@coroutine_planner(calls.WHILE_REGION)
def _loop(planner: Planner, op: Operation) -> Starter:
    test, work = (region.entry for region in op.regions)
    start = planner.reader(op.operands, are_references(work.arguments))
    condition = planner.body(test, [test.terminator.operands[0], *work.arguments])
    body, scan = planner.body(work, work.arguments), plan_scan(planner, op)

    def run(registers: Registers) -> Results:
        values = scan(registers, start(registers)) if scan else start(registers)
        while True:
            goes_on, *forwarded = yield from condition(registers, values)
            if not calls.is_true(dereferenced(goes_on)):
                return forwarded or values
            values = yield from body(registers, forwarded or values)

    return run
