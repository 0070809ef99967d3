"""The host executor. It turns each function into a list of steps once, and then only runs those.

A call has a list of registers, one for each value. A step is a closure that reads and writes them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from tfbridge.analysis.producers import inputs_of
from tfbridge.dialects import func, tf, tf_device, tf_executor
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.calling import NUMPY_FAULTS, Invalid
from tfbridge.dialects.tf.sizes import refuse_huge_tensors
from tfbridge.dialects.tf.types import is_reference
from tfbridge.dialects.tf.variables import HANDLE, is_handle
from tfbridge.errors import Error
from tfbridge.ir import Array, Block, Operation, Value
from tfbridge.kernels.cells import dereferenced
from tfbridge.kernels.context import HostContext
from tfbridge.kernels.runners import runner_for
from tfbridge.partition.refusals import STRUCTURE
from tfbridge.runtime.dataflow import Dataflow

Registers = list[Any]
Step = Callable[[Registers], None]
Reader = Callable[[Registers], Sequence[Array]]
Body = Callable[[Registers, Sequence[Array]], Sequence[Array]]
Routine = Callable[[Sequence[Array]], Sequence[Array]]


class Executor:
    def __init__(self, context: HostContext, cluster: Callable[[Operation], Routine]) -> None:
        """`cluster` gives what runs an outlined function."""
        self.context = context
        self.cluster = cluster
        self._routines: dict[Operation, Routine] = {}

    def run(self, function: Operation, arguments: Sequence[Array]) -> list[Array]:
        """The results are the caller's own."""
        try:
            with np.errstate(all="ignore"):
                return [np.array(each) for each in self.call(function, arguments)]
        except RecursionError:
            raise function.error(
                "calls functions too deeply; does a recursion never end?"
            ) from None

    def call(self, function: Operation, arguments: Sequence[Array]) -> Sequence[Array]:
        if (routine := self._routines.get(function)) is None:
            routine = self._routines[function] = _Planner(self).routine(function)
        return routine(arguments)


class _Planner:
    def __init__(self, executor: Executor) -> None:
        self._executor = executor
        self._slots: dict[Value, int] = {}
        self._initial: Registers = []
        """Holds the constants."""

    def routine(self, function: Operation) -> Routine:
        if len(function.regions[0].blocks) != 1:
            raise function.error("must be one block to run on the host")
        refuse_huge_tensors(function)
        body, initial = self.body(function.body, ()), self._initial
        return lambda arguments: body(initial.copy(), arguments)

    def slot(self, value: Value) -> int:
        if value not in self._slots:
            self._slots[value] = len(self._initial)
            self._initial.append(None)
        return self._slots[value]

    def body(self, block: Block, receivers: Sequence[Value]) -> Body:
        """`receivers` are the values that stand for what it yields."""
        parameters = list(map(self.slot, block.arguments))
        planned = [(op, self._step(op)) for op in block.without_terminator]
        last_uses = self._last_uses(block)
        steps = [(op, step, last_uses.get(op, ())) for op, step in planned if step]
        end = block.terminator
        read = self._reader(end.operands, _are_references(receivers))

        def run(registers: Registers, arguments: Sequence[Array]) -> Sequence[Array]:
            for slot, argument in zip(parameters, arguments, strict=True):
                registers[slot] = argument
            try:
                for op, step, finished in steps:  # noqa: B007
                    step(registers)
                    for slot in finished:
                        registers[slot] = None
                op = end
                return read(registers)
            except Invalid as fault:
                raise fault.at(op) from None
            except (*NUMPY_FAULTS, NotImplementedError) as fault:
                raise op.error(f"cannot work on its operands: {fault}") from fault
            except MemoryError:
                raise op.error("needs more memory than there is") from None

        return run

    def _last_uses(self, block: Block) -> dict[Operation, list[int]]:
        """The registers that can be emptied after each op, so that memory is freed early."""
        last = {each: op for op in block for each in (*inputs_of(op), *op.results)}
        found: dict[Operation, list[int]] = {}
        for value, op in last.items():
            if value.block is block and self._initial[self.slot(value)] is None:
                found.setdefault(op, []).append(self.slot(value))
        return found

    def _reader(self, values: Sequence[Value], as_reference: Sequence[bool] = ()) -> Reader:
        """A reference gives its variable's value, unless it is wanted as a reference."""
        slots = list(map(self.slot, values))
        wanted = dict(enumerate(as_reference))
        reads = [is_reference(v.type) and not wanted.get(n) for n, v in enumerate(values)]
        if not any(reads):
            if len(slots) > 1:
                return itemgetter(*slots)
            return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))
        return lambda registers: [
            dereferenced(registers[slot]) if read else registers[slot]
            for slot, read in zip(slots, reads, strict=True)
        ]

    def _step(self, op: Operation) -> Step | None:
        """None for an op whose results are constants."""
        if op.spec.constant:
            if (value := tf.constant_array(op.result)) is None:
                raise op.error("holds a value that the host cannot read")
            self._initial[self.slot(op.result)] = value
            return None
        if op.name in STRUCTURE or op.name == tf_executor.GRAPH:
            return self._storing(op, self._structure(op))
        step = self._kernel_step(op)
        is_known = all(self._initial[self.slot(each)] is not None for each in op.operands)
        is_value = op.spec.pure and not any(map(is_handle, op.results))
        if is_known and (is_value or op.name == HANDLE):
            try:
                step(self._initial)
            except (Invalid, Error, NotImplementedError, MemoryError, *NUMPY_FAULTS):
                return step  # It is a fault only if it is reached.
            return None
        return step

    def _storing(self, op: Operation, compute: Reader) -> Step:
        slots = list(map(self.slot, op.results))

        def step(registers: Registers) -> None:
            for slot, result in zip(slots, compute(registers), strict=True):
                registers[slot] = result

        return step

    def _kernel_step(self, op: Operation) -> Step:
        known = [self._initial[self.slot(each)] for each in op.operands]
        run = runner_for(op, self._executor.context, known)
        read = self._reader(op.operands, _takes_references(op))
        if len(op.results) != 1:
            return self._storing(op, lambda registers: run(*read(registers)))
        slot = self.slot(op.result)

        def step(registers: Registers) -> None:
            registers[slot] = run(*read(registers))

        return step

    def _structure(self, op: Operation) -> Reader:
        if op.name == tf_executor.GRAPH:
            return Dataflow(op, self.slot, lambda node: self.body(node.body, node.results)).run
        if op.name == calls.WHILE_REGION:
            return self._loop(op)
        read = self._reader(op.operands)
        if op.name == tf_device.CLUSTER_FUNC:
            cluster = self._executor.cluster(calls.function_of(op, "func"))
            return lambda registers: cluster(read(registers))
        if op.name in calls.CALLS:
            callee, call = calls.function_of(op, calls.CALLS[op.name]), self._executor.call
            if not func.has_body(callee):
                raise op.error("calls a function that has no body")
            return lambda registers: call(callee, read(registers))
        if not op.regions:
            return read
        bodies = [self.body(region.entry, op.results) for region in op.regions]
        if op.name == tf_device.LAUNCH:
            return lambda registers: bodies[0](registers, ())
        return lambda registers: bodies[calls.chosen_branch(op, *read(registers))](registers, ())

    def _loop(self, op: Operation) -> Reader:
        test, work = (region.entry for region in op.regions)
        start = self._reader(op.operands, _are_references(work.arguments))
        condition = self.body(test, [test.terminator.operands[0], *work.arguments])
        body = self.body(work, work.arguments)

        def run(registers: Registers) -> Sequence[Array]:
            values = start(registers)
            while True:
                goes_on, *forwarded = condition(registers, values)
                if not calls.is_true(dereferenced(goes_on)):
                    return forwarded or values
                values = body(registers, forwarded or values)

        return run


def _are_references(values: Sequence[Value]) -> list[bool]:
    return [is_reference(each.type) for each in values]


def _takes_references(op: Operation) -> list[bool]:
    definition = tf.op_def(op.name)
    if definition is None or any(each.is_list for each in definition.inputs):
        return []
    return [each.is_ref for each in definition.inputs]
