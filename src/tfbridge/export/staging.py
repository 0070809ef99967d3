"""Interpreting a whole function on JAX tracers, in forms that JAX can differentiate."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.errors import InconclusiveDimensionOperation

from tfbridge.analysis.intervals import Range
from tfbridge.analysis.list_families import Families
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.calling import Invalid, NotSupported
from tfbridge.dialects.tf.forwarding import is_loop_invariant
from tfbridge.dialects.tfbridge import ASSUMPTION, BUFFER
from tfbridge.export.assumptions import prove
from tfbridge.export.open_buffers import (
    Unwritten,
    is_on_buffer,
    placeholder,
    run_on_buffer,
    unknown_shape,
    with_shape,
)
from tfbridge.export.size_conflicts import SizeConflict, symbols_of
from tfbridge.ir import Block, CompileError, Operation, Type, Value, region_selector, while_blocks
from tfbridge.kernels.interpreter import run_op, staged
from tfbridge.kernels.jax_registry import collecting_checks
from tfbridge.kernels.symbolic_sizes import has_symbols
from tfbridge.kernels.tracing import kernel_faults, kernel_settings
from tfbridge.passes.shapes.partial_evaluation import PartialEvaluator
from tfbridge.passes.state.containers.lengths import BUDGET, Lengths

State = list[jax.Array]
"""What a loop carries or a branch gives. Its last entry says whether all checks have passed."""
Shape = tuple[Any, ...]
RunOp = Callable[[Operation, list[Any]], list[Any]]


class Outcome(NamedTuple):
    """What a function gives."""

    results: list[jax.Array]
    passed: jax.Array | None
    """Whether every run-time check held. None if the function makes none."""


class Stager:
    """Runs a function whose calls are inlined, and whose control flow has regions."""

    def __init__(self, function: Operation, checks: bool, run: RunOp = run_op) -> None:
        """`run` is for the ops without regions."""
        self._function = function
        self._known = PartialEvaluator()
        self._makes_checks = checks
        self._run_op = run
        self._values: dict[Value, Any] = {}
        self._passed: Any = True
        self._has_checks = False
        self._is_probing = False

    def __call__(self, arguments: Sequence[Any]) -> Outcome:
        body, self._passed = self._function.body, True
        try:
            with kernel_settings():
                values = self._results(body, arguments)
                *results, passed = self._state(values, body.terminator.operand_types)
        except Invalid as fault:
            raise fault.at(self._function) from None
        finally:
            self._values.clear()
        return Outcome(results, passed if self._has_checks else None)

    def _results(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        values = self._values
        values.update(zip(block.arguments, arguments, strict=True))
        for op in block.without_terminator:
            operands = [values[operand] for operand in op.operands]
            try:
                with kernel_faults():
                    results = self._run(op, operands)
            except (Invalid, InconclusiveDimensionOperation) as fault:
                if not op.regions and symbols_of(operands):
                    raise _conflict(op, fault, partial(_run_alone, op), operands) from None
                results = self._failing(op, _as_invalid(fault))
            values.update(zip(op.results, results, strict=True))
        return [values[operand] for operand in block.terminator.operands]

    def _failing(self, op: Operation, fault: Invalid) -> list[Any]:
        """In a branch or a loop, an op whose operands do not fit fails only if it is reached."""
        may_be_skipped = op.parent_op is not self._function and not op.regions
        is_static = all(type.is_static for type in (*op.operand_types, *op.result_types))
        if isinstance(fault, NotSupported) or not (
            self._makes_checks and may_be_skipped and is_static
        ):
            raise fault.at(op) from None
        self._check(False)
        return [jnp.zeros(type.dims, type.dtype) for type in op.result_types]

    def _shapes_after(self, block: Block, arguments: Sequence[Any] = ()) -> list[Shape | None]:
        """Traces the block, and keeps only its results' shapes: None for an unwritten buffer."""
        passed, was_probing, shapes = self._passed, self._is_probing, list[Shape | None]()

        def probe() -> None:
            for each in self._results(block, arguments):
                shapes.append(None if isinstance(each, Unwritten) else each.shape)

        self._is_probing = True
        try:
            jax.eval_shape(probe)
        finally:
            self._passed, self._is_probing = passed, was_probing
        return shapes

    def _state(self, values: Sequence[Any], types: Iterable[Type]) -> State:
        if any(isinstance(each, Unwritten) for each in values):
            raise unknown_shape()
        return [*map(staged, values, types), jnp.asarray(self._passed)]

    def _check(self, holds: Any) -> None:
        is_known = isinstance(holds, (bool, np.bool_, np.ndarray))
        if self._makes_checks and not (is_known and np.all(holds)):
            self._has_checks = True
            self._passed = jnp.all(holds) & self._passed

    def _run(self, op: Operation, operands: list[Any]) -> list[Any]:
        if region_selector.get(op.name):
            return self._branch(op, operands[0])
        if loop := while_blocks(op):
            return self._loop(op, *loop, operands)
        if ASSUMPTION in op.attributes:
            prove(op, self._values, self._known)
            return []
        if op.name == "tf.Assert":
            self._check(operands[0])
            return []
        if is_on_buffer(op, operands):
            return run_on_buffer(op, operands)
        with collecting_checks() as checks:
            results = self._run_op(op, operands)
        for each in checks:
            self._check(each.holds)
        return results

    def _branch(self, op: Operation, selector: Any) -> list[Any]:
        blocks, type = [region.entry for region in op.regions], op.operands[0].type
        if isinstance(selector, np.ndarray) and not has_symbols(selector, type):
            return self._results(blocks[calls.chosen_branch(op, selector)], ())
        shapes = self._shapes_of_branches(op)
        if self._is_probing:
            return list(map(placeholder, shapes, op.result_types))

        def branch(block: Block, passed: Any) -> State:
            self._passed = passed
            results = _with_shapes(op, self._results(block, ()), shapes)
            state = self._state(results, block.terminator.operand_types)
            shapes[:] = (each.shape for each in state[:-1])
            return state

        branches = [partial(branch, block, self._passed) for block in blocks]
        if type.dtype == bool:
            *results, self._passed = lax.cond(_truth(staged(selector, type)), *branches)
        else:
            index = staged(selector, type).reshape(())
            index = jnp.where(index < 0, len(blocks) - 1, index)
            *results, self._passed = lax.switch(index, branches)
        return list(results)

    def _shapes_of_branches(self, op: Operation) -> list[Shape | None]:
        """One branch may show the shape of a buffer that another leaves unwritten, or reads."""
        if not self._has_open_buffers:
            return [None] * len(op.results)
        found, faults = [], []
        for region in op.regions:
            try:
                found.append(self._shapes_after(region.entry))
            except CompileError as fault:
                faults.append(fault)
        if not found:
            raise faults[0]
        by_result = zip(*found, strict=True)
        return [next((each for each in shapes if each is not None), None) for shapes in by_result]

    def _loop(self, op: Operation, condition: Block, body: Block, operands: list[Any]) -> list[Any]:
        if list(condition.terminator.operands[1:]) not in ([], list(condition.arguments)):
            raise NotSupported("has a condition that changes the values it passes on")
        ends = body.terminator.operands
        # What never changes is not carried, and so stays known if it was.
        varying = [n for n in range(len(operands)) if not is_loop_invariant(op, n)]
        shapes: list[Shape | None] = [each.shape for each in operands]
        if unwritten := [n for n in varying if isinstance(operands[n], Unwritten)]:
            first = [
                staged(each, ends[n].type) if n in varying and n not in unwritten else each
                for n, each in enumerate(operands)
            ]
            shapes = self._shapes_after(body, first)
            varying = [n for n in varying if shapes[n] is not None]

        def pack(values: Sequence[Any]) -> State:
            carried = _with_shapes(op, [values[n] for n in varying], [shapes[n] for n in varying])
            return self._state(carried, (ends[n].type for n in varying))

        def unpack(state: State) -> list[Any]:
            *carried, self._passed = state
            by_number = dict(zip(varying, carried, strict=True))
            return [by_number.get(number, each) for number, each in enumerate(operands)]

        def tested(state: State) -> list[Any]:
            """JAX's conditions give nothing but their answer, so their checks are made again."""
            values = unpack(state)
            if self._makes_checks:
                self._results(condition, values)
            return values

        def loop_condition(state: State) -> jax.Array:
            answer = self._results(condition, unpack(state))[0]
            holds = _truth(staged(answer, condition.terminator.operands[0].type))
            return jnp.logical_and(holds, self._passed)

        def loop_body(state: State) -> State:
            return pack(self._results(body, tested(state)))

        return tested(_repeat(self._trip_counts.get(op), loop_condition, loop_body, pack(operands)))

    @cached_property
    def _has_open_buffers(self) -> bool:
        return any(self._function.walk(BUFFER))

    @cached_property
    def _trip_counts(self) -> dict[Operation, Range]:
        function = self._function
        return Lengths(function, Families(function), self._known, BUDGET).trip_counts


def _run_alone(op: Operation, operands: list[Any]) -> list[Any]:
    return (run_on_buffer if is_on_buffer(op, operands) else run_op)(op, operands)


def _with_shapes(op: Operation, values: list[Any], shapes: Sequence[Shape | None]) -> list[Any]:
    """What a loop carries, or its branches give, must have the same shapes on every path."""
    results = []
    for value, shape in zip(values, shapes, strict=True):
        try:
            results.append(value if shape is None else with_shape(value, shape))
        except Invalid as fault:
            if not symbols_of(pair := [value, Unwritten(shape or (), value.dtype)]):
                raise
            raise _conflict(op, fault, lambda x: with_shape(x[0], x[1].shape), pair) from None
    return results


def _as_invalid(fault: Exception) -> Invalid:
    if isinstance(fault, Invalid):
        return fault
    reason = str(fault).partition("\n")[0]
    return NotSupported(f"cannot work on open sizes: {reason}")


def _conflict(
    op: Operation, fault: Exception, run: Callable[[list[Any]], object], operands: list[Any]
) -> SizeConflict:
    return SizeConflict(_as_invalid(fault).at(op).diagnostics[0], run, operands)


def _repeat(
    trip_count: Range | None,
    condition: Callable[[State], jax.Array],
    body: Callable[[State], State],
    state: State,
) -> State:
    """Only a `scan` has a gradient. One that may end early idles through its last iterations."""
    if trip_count is None or math.isinf(trip_count.high):
        return lax.while_loop(condition, body, state)

    def step(state: State, _: None) -> tuple[State, None]:
        if trip_count.exact is not None:
            return body(state), None
        return lax.cond(condition(state), body, lambda same: same, state), None

    return lax.scan(step, state, length=int(trip_count.high))[0]


def _truth(condition: jax.Array) -> jax.Array:
    """A scalar is true unless it is zero; any other tensor unless it is empty."""
    return jnp.asarray(condition.size) > 0 if condition.ndim else condition.astype(bool)
