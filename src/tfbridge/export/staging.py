"""Interpreting a whole function on JAX tracers, in forms that JAX can differentiate."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.errors import InconclusiveDimensionOperation

from tfbridge.dialects import tf
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.forwarding import GRADIENT_MARK
from tfbridge.ir import Block, Operation, Value
from tfbridge.kernels.interpreter import run_op, staged
from tfbridge.kernels.jax_registry import collecting_checks
from tfbridge.kernels.symbolic_sizes import has_symbols
from tfbridge.kernels.tracing import kernel_faults, kernel_settings
from tfbridge.passes.shapes.partial_evaluation import PartialEvaluator
from tfbridge.passes.state.containers.families import Families
from tfbridge.passes.state.containers.lengths import Lengths, Range

State = list[jax.Array]

# How many ops may be run in counting the turns of loops.
_COUNTING_BUDGET = 500_000


class Stager:
    """For a function whose calls are inlined, and whose control flow has regions."""

    def __init__(self, function: Operation) -> None:
        self._function = function
        self._values: dict[Value, Any] = {}
        self._checks: dict[Operation, list[str]] = {}

    def __call__(self, arguments: Sequence[Any]) -> list[jax.Array]:
        try:
            with kernel_settings():
                return self._staged_results(self._function.body, arguments)
        except Invalid as fault:
            raise fault.at(self._function) from None
        finally:
            self._values.clear()

    @property
    def dropped_checks(self) -> list[tuple[str, str]]:
        """Where each is, and its message."""
        return [
            (op.location.describe(), f"'{op.name}' {message}")
            for op, messages in self._checks.items()
            for message in messages
        ]

    def _results(self, block: Block, arguments: Sequence[Any]) -> list[Any]:
        values = self._values
        values.update(zip(block.arguments, arguments, strict=True))
        for op in block.without_terminator:
            try:
                with kernel_faults():
                    results = self._run(op, [values[operand] for operand in op.operands])
            except Invalid as fault:
                raise fault.at(op) from None
            except InconclusiveDimensionOperation as doubt:
                reason = str(doubt).partition("\n")[0]
                raise op.error(f"cannot work on open sizes: {reason}") from None
            values.update(zip(op.results, results, strict=True))
        return [values[operand] for operand in block.terminator.operands]

    def _staged_results(self, block: Block, arguments: Sequence[Any] = ()) -> State:
        return list(map(staged, self._results(block, arguments), block.terminator.operand_types))

    def _run(self, op: Operation, operands: list[Any]) -> list[Any]:
        if op.name in (calls.IF_REGION, calls.CASE_REGION):
            return self._branch(op, operands[0])
        if op.name == calls.WHILE_REGION:
            return self._loop(op, operands)
        if op.name == "tf.Assert":
            self._checks[op] = ["failed"]
            return []
        with collecting_checks() as checks:
            results = run_op(op, operands)
        if checks:
            self._checks[op] = [each.message for each in checks]
        is_custom = GRADIENT_MARK in op.attributes and op.name != "tf.StopGradient"
        if is_custom and not isinstance(results[0], np.ndarray):
            return [_when_differentiated(partial(_report_gradient, op))(results[0])]
        return results

    def _branch(self, op: Operation, selector: Any) -> list[Any]:
        blocks, type = [region.entry for region in op.regions], op.operands[0].type
        if isinstance(selector, np.ndarray) and not has_symbols(selector, type):
            return self._results(blocks[calls.chosen_branch(op, selector)], ())
        branches = [partial(self._staged_results, block) for block in blocks]
        if op.name == calls.IF_REGION:
            return list(lax.cond(_truth(staged(selector, type)), *branches))
        index = staged(selector, type).reshape(())
        return list(lax.switch(jnp.where(index < 0, len(blocks) - 1, index), branches))

    def _loop(self, op: Operation, operands: list[Any]) -> list[Any]:
        condition, body = (region.entry for region in op.regions)
        if list(condition.terminator.operands[1:]) not in ([], list(condition.arguments)):
            raise Invalid("has a condition that changes the values it passes on")
        ends = body.terminator.operands
        # What never changes is not carried, and so stays known if it was.
        varying = [n for n, argument in enumerate(body.arguments) if ends[n] is not argument]

        def whole(state: State) -> list[Any]:
            carried = dict(zip(varying, state, strict=True))
            return [carried.get(number, each) for number, each in enumerate(operands)]

        def carried(values: Sequence[Any]) -> State:
            return [staged(values[number], ends[number].type) for number in varying]

        def goes_on(state: State) -> jax.Array:
            answer = self._results(condition, whole(state))[0]
            return _truth(staged(answer, condition.terminator.operands[0].type))

        def turn(state: State) -> State:
            return carried(self._results(body, whole(state)))

        return whole(_repeat(self._turns.get(op), goes_on, turn, carried(operands)))

    @cached_property
    def _turns(self) -> dict[Operation, Range]:
        function = self._function
        return Lengths(function, Families(function), PartialEvaluator(), _COUNTING_BUDGET).turns


def _repeat(
    turns: Range | None,
    goes_on: Callable[[State], jax.Array],
    turn: Callable[[State], State],
    state: State,
) -> State:
    """Only a `scan` has a gradient. One that may end early idles through its last turns."""
    if turns is None or math.isinf(turns.high):
        return lax.while_loop(goes_on, turn, state)

    def step(state: State, _: None) -> tuple[State, None]:
        if turns.exact is not None:
            return turn(state), None
        return lax.cond(goes_on(state), turn, lambda same: same, state), None

    return lax.scan(step, state, length=int(turns.high))[0]


def _truth(condition: jax.Array) -> jax.Array:
    """A scalar is true unless it is zero; any other tensor unless it is empty."""
    return jnp.asarray(condition.size) > 0 if condition.ndim else condition.astype(bool)


def _when_differentiated(act: Callable[[], None]) -> Callable[[jax.Array], jax.Array]:
    """An identity."""

    def derivative(primals: tuple[Any], tangents: tuple[Any]) -> tuple[Any, Any]:
        act()
        return primals[0], tangents[0]

    identity: Any = jax.custom_jvp(lambda x: x)
    identity.defjvp(derivative)
    return partial(identity)


def _report_gradient(op: Operation) -> None:
    if op.name == "tf.PreventGradient":
        reason = tf.attribute(op, "message")
        raise op.error("forbids a gradient here", *([reason] if reason else []))
    warnings.warn(
        f"{op.location.describe()}: the model has a custom gradient here, which tfbridge cannot "
        "apply; JAX differentiates the forward computation instead",
        stacklevel=2,
    )
