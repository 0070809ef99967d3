"""Planning ops that may wait, and the calls and control flow round them, as coroutines."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tfbridge.dialects import func
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.sizes import refuse_huge_tensors
from tfbridge.executor.planner import Planner, Reader, are_references, waits
from tfbridge.executor.steps import STEP_FAULTS, Registers, raise_at
from tfbridge.executor.tasks import Coroutine, run_to_end
from tfbridge.ir import Array, Block, Operation, Value
from tfbridge.ir.registry import Hook
from tfbridge.kernels.cells import dereferenced

Results = Coroutine[Sequence[Array]]
WaitingReader = Callable[[Registers], Results]
WaitingBody = Callable[[Registers, Sequence[Array]], Results]
_Routines = dict[Operation, Callable[[Sequence[Array]], Results]]

coroutine_planner = Hook[Callable[["CoroutinePlanner", Operation], WaitingReader]]()
"""As `op_planner`, for an op that may wait. One that has none keeps its thread while it waits."""


def blocking(planner: Planner, op: Operation) -> Reader:
    """The `op_planner` of an op that has only a `coroutine_planner`."""
    plan = coroutine_planner.get(op.name)
    assert plan is not None
    start = plan(CoroutinePlanner(planner, {}), op)
    return lambda registers: run_to_end(start(registers))


class CoroutinePlanner(Planner):
    """It shares the registers of the planner that it is made from."""

    def __init__(self, planner: Planner, routines: _Routines) -> None:
        self.executor = planner.executor
        self._slots, self._initial = planner._slots, planner._initial
        self._routines = routines

    def call(self, function: Operation, arguments: Sequence[Array]) -> Results:
        if function not in self._routines:
            if not func.has_body(function) or len(function.regions[0].blocks) != 1:
                raise function.error("must be one block to run on the host")
            refuse_huge_tensors(function)
            own = CoroutinePlanner(Planner(self.executor), self._routines)
            body = own.waiting_body(function.body, ())
            for constant in own._initial:
                if isinstance(constant, np.ndarray):
                    constant.flags.writeable = False
            self._routines[function] = lambda given: body(own._initial.copy(), given)
        return self._routines[function](arguments)

    def waiting_body(self, block: Block, receivers: Sequence[Value]) -> WaitingBody:
        """As `body`."""
        parameters = list(map(self.slot, block.arguments))
        planned: list[tuple[Operation, Any, list[int] | None]] = []
        for op in block.without_terminator:
            if (plan := coroutine_planner.get(op.name)) and self._may_wait(op):
                planned.append((op, plan(self, op), list(map(self.slot, op.results))))
            elif step := self._step(op):
                planned.append((op, step, None))
        last_uses, end = self._last_uses(block), block.terminator
        steps = [(op, step, awaited, last_uses.get(op, ())) for op, step, awaited in planned]
        read = self.reader(end.operands, are_references(receivers))

        def run(registers: Registers, arguments: Sequence[Array]) -> Results:
            for slot, argument in zip(parameters, arguments, strict=True):
                registers[slot] = argument
            try:
                for op, step, awaited, finished in steps:  # noqa: B007
                    if awaited is None:
                        step(registers)
                    else:
                        for slot, result in zip(awaited, (yield from step(registers)), strict=True):
                            registers[slot] = result
                    for slot in finished:
                        registers[slot] = None
                op = end
                return read(registers)
            except STEP_FAULTS as fault:
                raise_at(op, fault)

        return run

    def _may_wait(self, op: Operation) -> bool:
        if test := waits.get(op.name):
            return test(op)
        callees = calls.called_functions(op)
        return self.executor.may_wait(op) or any(map(self.executor.may_wait, callees))


@coroutine_planner(*calls.CALLS)
def _call(planner: CoroutinePlanner, op: Operation) -> WaitingReader:
    callee = calls.function_of(op, calls.CALLS[op.name])
    read = planner.reader(calls.passed_operands(op))
    return lambda registers: planner.call(callee, read(registers))


@coroutine_planner(*calls.CONDITIONALS)
def _functional_conditional(planner: CoroutinePlanner, op: Operation) -> WaitingReader:
    branches = calls.branch_functions(op)
    choose, read = planner.reader(op.operands[:1]), planner.reader(op.operands[1:])
    return lambda registers: planner.call(
        branches[calls.chosen_branch(op, *choose(registers))], read(registers)
    )


@coroutine_planner(*calls.WHILES)
def _functional_loop(planner: CoroutinePlanner, op: Operation) -> WaitingReader:
    (condition, body), start = calls.loop_functions(op), planner.reader(op.operands)

    def run(registers: Registers) -> Results:
        values = start(registers)
        while calls.is_true(*(yield from planner.call(condition, values))):
            values = yield from planner.call(body, values)
        return values

    return run


@coroutine_planner(*calls.CONDITIONAL_REGIONS)
def _conditional(planner: CoroutinePlanner, op: Operation) -> WaitingReader:
    read = planner.reader(op.operands)
    bodies = [planner.waiting_body(region.entry, op.results) for region in op.regions]
    return lambda registers: bodies[calls.chosen_branch(op, *read(registers))](registers, ())


@coroutine_planner(calls.WHILE_REGION)
def _loop(planner: CoroutinePlanner, op: Operation) -> WaitingReader:
    test, work = (region.entry for region in op.regions)
    start = planner.reader(op.operands, are_references(work.arguments))
    condition = planner.waiting_body(test, [test.terminator.operands[0], *work.arguments])
    body = planner.waiting_body(work, work.arguments)

    def run(registers: Registers) -> Results:
        values = start(registers)
        while True:
            goes_on, *forwarded = yield from condition(registers, values)
            if not calls.is_true(dereferenced(goes_on)):
                return forwarded or values
            values = yield from body(registers, forwarded or values)

    return run
