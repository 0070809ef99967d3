"""The executor, which runs the general tier and the host's ops.

It turns each function into a list of steps once, and then only runs those.

A call has a list of registers, one for each value. A step is a closure that reads and writes them.
A block runs as a coroutine, so that an op at any depth can wait for another task.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cache, partial
from importlib import import_module
from operator import itemgetter
from typing import Any

import numpy as np

from tfbridge.analysis.producers import inputs_of
from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.calling import NUMPY_FAULTS, Invalid
from tfbridge.dialects.tf.datasets import is_memory_cache
from tfbridge.dialects.tf.sizes import refuse_huge_tensors
from tfbridge.dialects.tf.types import is_reference
from tfbridge.dialects.tf.variables import HANDLE, is_handle
from tfbridge.dialects.tfbridge import LAYER, MICROKERNEL_OPS
from tfbridge.errors import Error
from tfbridge.executor.programs import Programs
from tfbridge.executor.segments import Segmenter
from tfbridge.executor.steps import (
    STEP_FAULTS,
    Instrument,
    Planned,
    Registers,
    Step,
    raise_at,
    run_steps,
)
from tfbridge.executor.tasks import Coroutine, Task, run_to_end
from tfbridge.gc_pause import paused_gc
from tfbridge.ir import Array, Block, Operation, TensorType, Value
from tfbridge.ir.registry import Hook
from tfbridge.kernels.cells import dereferenced
from tfbridge.kernels.context import HostContext
from tfbridge.kernels.runners import can_run, runner_for

Results = Coroutine[Sequence[Array]]
Reader = Callable[[Registers], Sequence[Array]]
Starter = Callable[[Registers], Results]
Body = Callable[[Registers, Sequence[Array]], Results]
Routine = Callable[[Sequence[Array]], Sequence[Array]]

op_planner = Hook[Callable[["Planner", Operation], Reader]]()
"""For an op that has no kernel, as the executor runs it itself: what computes its results."""
coroutine_planner = Hook[Callable[["Planner", Operation], Starter]]()
"""As `op_planner`, for an op that may wait, or that runs other ops."""

_DIALECT_PLANNERS = {
    "tf_device": "tfbridge.executor.devices",
    "tf_executor": "tfbridge.executor.dataflow",
}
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
        self.cluster = cluster or (lambda function: partial(self.call, function))
        self.instrument = instrument
        self.microkernel = microkernel
        self.weights = weights
        self.programs = programs or Programs()
        self.has_only_kernels = True
        """So far. Kernels need no `Task`."""
        self._plans: dict[Operation, Callable[[Sequence[Array]], Results]] = {}

    @np.errstate(all="ignore")
    def run(
        self, function: Operation, inputs: Sequence[Array], weights: Sequence[Array] = ()
    ) -> list[Array]:
        """The results are the caller's own."""
        try:
            work = (self._plans.get(function) or self.plan(function))([*inputs, *weights])
            if self.has_only_kernels:
                results = run_to_end(work)
            else:
                with Task():
                    results = run_to_end(work)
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
        """From an op that is no coroutine."""
        return run_to_end(self.plan(function)(arguments))

    def plan(self, function: Operation) -> Callable[[Sequence[Array]], Results]:
        if (start := self._plans.get(function)) is None:
            with np.errstate(all="ignore"), paused_gc():
                start = self._plans[function] = Planner(self).function(function)
        return start


@cache
def _load_planners(name: str) -> None:
    """Most models have none of these ops, and what plans them is slow to import."""
    if name in traits.DATASET:
        import_module("tfbridge.executor.datasets")
    elif name in traits.TPU or name in traits.HOST_TRANSFER:
        import_module("tfbridge.executor.tpu")
    elif module := _DIALECT_PLANNERS.get(name.partition(".")[0]):
        import_module(module)


def can_execute(op: Operation) -> bool:
    """Whether the executor has a way to run ops of this type."""
    if op.name in traits.DATASET_CACHE:
        return is_memory_cache(op)
    is_frame = op.spec.constant or op.spec.terminator or op.spec.dialect == "tf_executor"
    _load_planners(op.name)
    return bool(
        is_frame or coroutine_planner.get(op.name) or op_planner.get(op.name) or can_run(op)
    )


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
        self._steps: dict[Operation, Step | None] = {}

    def function(self, function: Operation) -> Callable[[Sequence[Array]], Results]:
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
        first, count = len(self._initial), len(list(map(self.slot, block.arguments)))
        parameters = slice(first, first + count)
        assert len(self._initial) == first + count, "a block is planned once"
        runs: list[list[Operation]] = [[]]
        coroutines: list[tuple[Operation, Starter]] = []
        for op in block.without_terminator:
            _load_planners(op.name)
            if plan := coroutine_planner.get(op.name):
                self.executor.has_only_kernels = False
                coroutines.append((op, plan(self, op)))
                runs.append([])
            else:
                runs[-1].append(op)
                self._steps[op] = self._step(op)
        last_uses = self._last_uses(block, lambda value: value.block is block)
        segmenter = self.segmenter()
        planned = [self._planned(each, last_uses) for each in runs]
        *earlier, last = map(segmenter.apply, planned) if segmenter else planned
        stretches = [
            (steps, op, start, list(map(self.slot, op.results)), last_uses.get(op, ()))
            for steps, (op, start) in zip(earlier, coroutines, strict=True)
        ]
        end = block.terminator
        read = self.reader(end.operands, are_references(receivers))

        def run(registers: Registers, arguments: Sequence[Array]) -> Results:
            if len(arguments) != count:
                raise Invalid(f"gives {len(arguments)} values to a block that takes {count}")
            registers[parameters] = arguments
            try:
                for steps, op, start, slots, finished in stretches:  # noqa: B007
                    if steps:
                        run_steps(steps, registers)
                    if len(slots) == 1:
                        (registers[slots[0]],) = yield from start(registers)
                    else:
                        _store(registers, slots, (yield from start(registers)))
                    for slot in finished:
                        registers[slot] = None
                op = end
                if last:
                    run_steps(last, registers)
                return read(registers)
            except STEP_FAULTS as fault:
                raise_at(op, fault)

        return run

    def segmenter(self) -> Segmenter | None:
        """For the steps of one block, if the executor replays any."""
        if (weights := self.executor.weights) is None:
            return None
        return Segmenter(self.slot, self.is_constant, weights, self.executor.instrument)

    def steps(self, ops: Sequence[Operation], kept: Iterable[Value]) -> list[Planned]:
        """For some ops of a block that is planned. They empty only their own results' registers."""
        own = {each for op in ops for each in op.results}.difference(kept)
        return self._planned(ops, self._last_uses(ops, own.__contains__))

    def _planned(
        self, ops: Sequence[Operation], last_uses: Mapping[Operation, Sequence[int]]
    ) -> list[Planned]:
        return [Planned(op, step, last_uses.get(op, ())) for op in ops if (step := self._steps[op])]

    def is_constant(self, value: Value) -> bool:
        return self._initial[self.slot(value)] is not None

    def _last_uses(
        self, ops: Iterable[Operation], is_own: Callable[[Value], bool]
    ) -> dict[Operation, list[int]]:
        """The registers that can be emptied after each op, so that memory is freed early."""
        last = {each: op for op in ops for each in (*inputs_of(op), *op.results)}
        found: dict[Operation, list[int]] = {}
        for value, op in last.items():
            if is_own(value) and not self.is_constant(value) and not _is_small(value):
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
        if plan := op_planner.get(op.name):
            self.executor.has_only_kernels = False
            return self._storing(op, plan(self, op))
        step = self._kernel_step(op)
        is_known = all(map(self.is_constant, op.operands))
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
        if not (slots := list(map(self.slot, op.results))):
            return compute
        return lambda registers: _store(registers, slots, compute(registers))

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


def _store(registers: Registers, slots: Sequence[int], values: Sequence[Array]) -> None:
    for slot, value in zip(slots, values, strict=True):
        registers[slot] = value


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
