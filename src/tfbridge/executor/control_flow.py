"""Running calls, conditionals and loops."""

from collections.abc import Sequence

from tfbridge.dialects import func
from tfbridge.dialects.tf import calls
from tfbridge.executor.planner import Planner, Reader, are_references, op_planner
from tfbridge.executor.steps import Registers
from tfbridge.ir import Array, Operation
from tfbridge.kernels.cells import dereferenced


@op_planner("tensor.cast")
def _forward(planner: Planner, op: Operation) -> Reader:
    return planner.reader(op.operands)


@op_planner(*calls.CALLS)
def _call(planner: Planner, op: Operation) -> Reader:
    callee, call = calls.function_of(op, calls.CALLS[op.name]), planner.executor.call
    if not func.has_body(callee):
        raise op.error("calls a function that has no body")
    read = planner.reader(calls.passed_operands(op))
    return lambda registers: call(callee, read(registers))


@op_planner(*calls.CONDITIONALS)
def _functional_conditional(planner: Planner, op: Operation) -> Reader:
    branches, call = calls.branch_functions(op), planner.executor.call
    choose, read = planner.reader(op.operands[:1]), planner.reader(op.operands[1:])
    return lambda registers: call(
        branches[calls.chosen_branch(op, *choose(registers))], read(registers)
    )


@op_planner(*calls.WHILES)
def _functional_loop(planner: Planner, op: Operation) -> Reader:
    (condition, body), call = calls.loop_functions(op), planner.executor.call
    start = planner.reader(op.operands)

    def run(registers: Registers) -> Sequence[Array]:
        values = start(registers)
        while calls.is_true(*call(condition, values)):
            values = call(body, values)
        return values

    return run


@op_planner(*calls.CONDITIONAL_REGIONS)
def _conditional(planner: Planner, op: Operation) -> Reader:
    read = planner.reader(op.operands)
    bodies = [planner.body(region.entry, op.results) for region in op.regions]
    return lambda registers: bodies[calls.chosen_branch(op, *read(registers))](registers, ())


@op_planner(calls.WHILE_REGION)
def _loop(planner: Planner, op: Operation) -> Reader:
    test, work = (region.entry for region in op.regions)
    start = planner.reader(op.operands, are_references(work.arguments))
    condition = planner.body(test, [test.terminator.operands[0], *work.arguments])
    body = planner.body(work, work.arguments)

    def run(registers: Registers) -> Sequence[Array]:
        values = start(registers)
        while True:
            goes_on, *forwarded = condition(registers, values)
            if not calls.is_true(dereferenced(goes_on)):
                return forwarded or values
            values = body(registers, forwarded or values)

    return run
