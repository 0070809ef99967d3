"""The executor, which runs the general tier and the host's ops.

It turns each function into a list of steps once, and then only runs those.

A call has a list of registers, one for each value. A step is a closure that reads and writes them.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from importlib import import_module
from operator import itemgetter
from typing import Any

import numpy as np

from tfbridge.analysis.producers import inputs_of
from tfbridge.dialects import tf
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.calling import NUMPY_FAULTS, Invalid
from tfbridge.dialects.tf.datasets import is_memory_cache
from tfbridge.dialects.tf.sizes import refuse_huge_tensors
from tfbridge.dialects.tf.types import is_reference
from tfbridge.dialects.tf.variables import HANDLE, is_handle
from tfbridge.dialects.tfbridge import LAYER, MICROKERNEL_OPS
from tfbridge.errors import Error
from tfbridge.executor.programs import Programs
from tfbridge.executor.segments import with_segments
from tfbridge.executor.steps import Instrument, Planned, Registers, Step, run_steps
from tfbridge.executor.tasks import Task
from tfbridge.gc_pause import paused_gc
from tfbridge.ir import Array, Block, Operation, TensorType, Value
from tfbridge.ir.registry import Hook
from tfbridge.kernels.cells import dereferenced
from tfbridge.kernels.context import HostContext
from tfbridge.kernels.runners import can_run, runner_for

Reader = Callable[[Registers], Sequence[Array]]
Body = Callable[[Registers, Sequence[Array]], Sequence[Array]]
Routine = Callable[[Sequence[Array]], Sequence[Array]]

op_planner = Hook[Callable[["Planner", Operation], Reader]]()
"""For an op that has no kernel, as the executor runs it itself: what computes its results."""
waits = Hook[Callable[[Operation], bool]]()
"""Whether an op may wait for another. Regions and islands that hold one get threads."""

# A smaller result is not worth freeing early, or sparing a copy.
_LARGE_BYTES = 1 << 14
_UNROLLED = 3


class Executor:
    """Plans each function when it is first called. Calls from several threads may overlap."""

    def __init__(
        self,
        context: HostContext,
        cluster: Callable[[Operation], Routine] | None = None,
        instrument: Instrument | None = None,
        microkernel: Callable[[Operation], Callable[..., Any]] | None = None,
        programs: Programs | None = None,
        weights: Collection[Value] | None = None,
    ) -> None:
        """`cluster` gives what runs an outlined function, if that is not the executor itself.

        Only a module that we have tuned gets a `microkernel`, which gives what runs such an op.
        Runs of those are replayed if it is told the `weights`: the arguments that seldom change.
        """
        self.context = context
        self.cluster = cluster or self.plan
        self.instrument = instrument
        self.microkernel = microkernel
        self.weights = weights
        self.programs = programs or Programs()
        self.has_only_kernels = True
        """So far. Kernels need no `Task`."""
        self._routines: dict[Operation, Routine] = {}
        self._waiting: dict[Operation, bool] = {}

    @np.errstate(all="ignore")
    def run(
        self, function: Operation, inputs: Sequence[Array], weights: Sequence[Array] = ()
    ) -> list[Array]:
        """The results are the caller's own."""
        try:
            routine = self._routines.get(function) or self.plan(function)
            if self.has_only_kernels:
                results = routine([*inputs, *weights])
            else:
                with Task():
                    results = routine([*inputs, *weights])
        except RecursionError:
            raise function.error(
                "calls functions too deeply; does a recursion never end?"
            ) from None
        owned: list[Array] = []
        for each in results:
            is_own = each.nbytes >= _LARGE_BYTES and _is_fresh(each, (*inputs, *owned))
            owned.append(each if is_own else np.array(each, order="C"))
        return owned

    def call(self, function: Operation, arguments: Sequence[Array]) -> Sequence[Array]:
        return self.plan(function)(arguments)

    def plan(self, function: Operation) -> Routine:
        if (routine := self._routines.get(function)) is None:
            with np.errstate(all="ignore"), paused_gc():
                routine = self._routines[function] = Planner(self).routine(function)
        return routine

    def may_wait(self, scope: Operation) -> bool:
        """Whether an op in `scope`, or in a function that it leads to, may wait for another."""
        for op in scope.walk():
            if (test := waits.get(op.name)) and test(op):
                return True
            for function in calls.called_functions(op):
                if function not in self._waiting:
                    reached = calls.reached_ops([function], {function})
                    self._waiting[function] = any(
                        test(each) for each in reached if (test := waits.get(each.name))
                    )
                if self._waiting[function]:
                    return True
        return False


def _own_planner(op: Operation) -> Callable[[Planner, Operation], Reader] | None:
    if op.name in traits.DATASET:  # Few models have any, and their kernels are slow to load.
        import_module("tfbridge.executor.datasets")
    return op_planner.get(op.name)


def can_execute(op: Operation) -> bool:
    """Whether the executor has a way to run ops of this type."""
    if op.name in traits.DATASET_CACHE:
        return is_memory_cache(op)
    is_frame = op.spec.constant or op.spec.terminator or op.spec.dialect == "tf_executor"
    return is_frame or _own_planner(op) is not None or can_run(op)


def _is_fresh(result: Array, others: Sequence[Array]) -> bool:
    """Constants, weights and the values of variables are all read-only."""
    if result.dtype == object:
        return False
    is_plain = result.flags.writeable and result.flags.c_contiguous
    return is_plain and not any(np.may_share_memory(result, each) for each in others)


class Planner:
    """Gives each value of one function a register, and each op a step."""

    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        self._slots: dict[Value, int] = {}
        self._initial: Registers = []
        """Holds the constants."""

    def routine(self, function: Operation) -> Routine:
        if len(function.regions[0].blocks) != 1:
            raise function.error("must be one block to run on the host")
        refuse_huge_tensors(function)
        body, initial = self.body(function.body, ()), self._initial
        for constant in initial:
            if isinstance(constant, np.ndarray):
                constant.flags.writeable = False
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
        steps = [Planned(op, step, last_uses.get(op, ())) for op, step in planned if step]
        if (weights := self.executor.weights) is not None:
            steps = with_segments(
                steps, self.slot, self._is_constant, weights, self.executor.instrument
            )
        end = block.terminator
        read = self.reader(end.operands, are_references(receivers))

        def run(registers: Registers, arguments: Sequence[Array]) -> Sequence[Array]:
            for slot, argument in zip(parameters, arguments, strict=True):
                registers[slot] = argument
            run_steps(steps, registers)
            try:
                return read(registers)
            except Invalid as fault:
                raise fault.at(end) from None

        return run

    def _is_constant(self, value: Value) -> bool:
        return self._initial[self.slot(value)] is not None

    def _last_uses(self, block: Block) -> dict[Operation, list[int]]:
        """The registers that can be emptied after each op, so that memory is freed early."""
        last = {each: op for op in block for each in (*inputs_of(op), *op.results)}
        found: dict[Operation, list[int]] = {}
        for value, op in last.items():
            is_held = value.block is block and self._initial[self.slot(value)] is None
            if is_held and not _is_small(value):
                found.setdefault(op, []).append(self.slot(value))
        return found

    def reader(self, values: Sequence[Value], as_reference: Sequence[bool] = ()) -> Reader:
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
            if any(user.name == LAYER for user in op.users):
                value = np.ascontiguousarray(value)  # A splat has no strides.
            self._initial[self.slot(op.result)] = value.view()
            return None
        if plan := _own_planner(op):
            self.executor.has_only_kernels = False
            return self._storing(op, plan(self, op))
        step = self._kernel_step(op)
        is_known = all(self._initial[self.slot(each)] is not None for each in op.operands)
        is_value = op.spec.pure and not any(map(is_handle, op.results))
        if is_known and (is_value or op.name == HANDLE):
            try:
                step(self._initial)
            except (Invalid, Error, MemoryError, *NUMPY_FAULTS):
                return step  # It is a fault only if it is reached.
            return None
        instrument = self.executor.instrument
        return instrument(op, step) if instrument else step

    def _storing(self, op: Operation, compute: Reader) -> Step:
        slots = list(map(self.slot, op.results))

        def step(registers: Registers) -> None:
            for slot, result in zip(slots, compute(registers), strict=True):
                registers[slot] = result

        return step

    def _kernel_step(self, op: Operation) -> Step:
        known = [self._initial[self.slot(each)] for each in op.operands]
        if op.name in MICROKERNEL_OPS and self.executor.microkernel:
            run = self.executor.microkernel(op)
        else:
            run = runner_for(op, self.executor.context, known)
        read = self.reader(op.operands, _takes_references(op))
        if len(op.results) != 1:
            return self._storing(op, lambda registers: run(*read(registers)))
        if any(map(is_reference, op.operand_types)) or not 0 < len(op.operands) <= _UNROLLED:
            return _any_step(run, self.slot(op.result), read)
        return _unrolled_step(run, self.slot(op.result), *map(self.slot, op.operands))


def _any_step(run: Callable[..., Any], result: int, read: Reader) -> Step:
    def step(registers: Registers) -> None:
        registers[result] = run(*read(registers))

    return step


def _unrolled_step(run: Callable[..., Any], result: int, x: int, y: int = -1, z: int = -1) -> Step:
    """Most ops have few operands, and are so cheap that gathering those in a tuple shows."""

    def unary(registers: Registers) -> None:
        registers[result] = run(registers[x])

    def binary(registers: Registers) -> None:
        registers[result] = run(registers[x], registers[y])

    def ternary(registers: Registers) -> None:
        registers[result] = run(registers[x], registers[y], registers[z])

    return unary if y < 0 else binary if z < 0 else ternary


def _is_small(value: Value) -> bool:
    type = value.type
    is_plain = isinstance(type, TensorType) and type.is_static and type.dtype != object
    return is_plain and type.size * type.dtype.itemsize < _LARGE_BYTES


def are_references(values: Sequence[Value]) -> list[bool]:
    return [is_reference(each.type) for each in values]


def _takes_references(op: Operation) -> list[bool]:
    definition = tf.op_def(op.name)
    if definition is None or any(each.is_list for each in definition.inputs):
        return []
    return [each.is_ref for each in definition.inputs]
