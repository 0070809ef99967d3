"""Carrying a decomposed container through calls, conditionals and loops.

A container becomes one value, which takes the place of its handle, and some extra values, which
are appended wherever the handle is passed.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, TypeAlias

from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.forwarding import is_identity
from tfbridge.dialects.tf.names import MAIN
from tfbridge.ir import Block, Builder, Hook, Operation, Type, Value, is_public, symbol_name
from tfbridge.ir.ordering import reachable
from tfbridge.ir.region_flow import carriers
from tfbridge.passes.state import editing
from tfbridge.passes.state.variables.handles import forward_results


@dataclass
class Parts:
    """What a decomposed container needs beside its buffer."""

    extras: list[Value]
    is_fixed: bool = False
    """For a list: its length is its capacity."""
    sources: list[str] = dataclasses.field(default_factory=list)
    """For a TensorArray: what each extra is the gradient for."""
    accumulates: bool = False
    """For a TensorArray: it is a gradient, so writes add up."""
    grows: bool = False
    """For a TensorArray: a write past its end lengthens it."""


Rule: TypeAlias = Callable[..., Sequence[Value]]
"""Takes the decomposition, a builder and the op; gives what replaces the results."""
_Passed: TypeAlias = dict[int, Parts]


class Decomposition:
    """A walk that applies a rule to each op on one kind of container."""

    rules: ClassVar[Hook[Rule]]
    makers: ClassVar[Sequence[str]]
    """The ops that create such a container."""
    noun: ClassVar[str]
    suffix: ClassVar[str]
    """Ends the name of a public callee's decomposed copy."""
    hides_callees: ClassVar[bool] = True
    """Whether, as in tf-opt, a callee becomes private although its signature stays."""
    is_value: ClassVar[bool] = False
    """Whether the container is a variant, which each update replaces, and not a resource."""

    def __init__(self, module: Operation, strict: bool) -> None:
        self.module, self.strict = module, strict
        self.parts: dict[Value, Parts] = {}
        self._callees: dict[Operation, Operation] = {}
        self._open: set[Operation] = set()

    @cached_property
    def _copier(self) -> editing.Copier:
        return editing.Copier(self.module)

    def rule(self, op: Operation) -> Rule | None:
        return self.rules.get(op.name)

    def apply(self, rule: Rule, op: Operation) -> None:
        op.replace(rule(self, Builder.before(op), op))

    def passed_parts(self, op: Operation, number: int, value: Value) -> Parts:
        """What goes with the operand of this number into the functions of `op`."""
        return self.parts[value]

    def parts_of(self, op: Operation, number: int = 0) -> Parts:
        if op.operands[number] not in self.parts:
            raise op.error(
                f"works on a {self.noun} that cannot be traced to the op that made it",
                "it must be the same one on every path, and be made in this module",
            )
        return self.parts[op.operands[number]]

    def roots(self) -> list[Operation]:
        """Where to start: at `@main`, or under `strict` at each function that makes a container."""
        return [
            each
            for each in func.functions(self.module)
            if (any(each.walk(*self.makers)) if self.strict else symbol_name(each) == MAIN)
        ]

    def run(self, function: Operation) -> None:
        self._open.add(function)
        for block in function.regions[0].blocks:
            self.block(block)
        func.refresh_type(function)
        self._open.discard(function)

    def block(self, block: Block) -> None:
        for op in block.ops:
            if rule := self.rule(op):
                self.apply(rule, op)
            elif op.name in traits.IDENTITY or op.name == "tf.Cast":
                if is_identity(op) and self._containers(op.operands, op.results):
                    op.replace(op.operands)
            elif op.name in calls.REGION_CONTROL_FLOW:
                self.regions(op)
            elif op.name in editing.FUNCTIONAL:
                self._functions(op)
            else:
                for inner in op.blocks:
                    self.block(inner)

    def _is_container(self, type: Type) -> bool:
        return tf.is_variant(type) if self.is_value else tf.is_resource(type)

    def _containers(self, values: Sequence[Value], slots: Sequence[Value]) -> _Passed:
        """The decomposed ones among `values`, which go to `slots`."""
        return {
            number: self.parts[value]
            for number, (value, slot) in enumerate(zip(values, slots, strict=False))
            if value in self.parts and self._is_container(slot.type)
        }

    def _adopt(self, slot: Value, value: Value, parts: Parts, add: Callable[[Type], Value]) -> None:
        slot.type = value.type
        extras = [add(extra.type) for extra in parts.extras]
        self.parts[slot] = dataclasses.replace(parts, extras=extras, sources=[*parts.sources])

    def _enter(self, block: Block, values: Sequence[Value], passed: _Passed) -> None:
        holder = block.parent_op
        assert holder is not None
        is_function = holder.name == func.FUNC

        def add(type: Type) -> Value:
            return func.add_argument(holder, type) if is_function else block.add_argument(type)

        for number, parts in passed.items():
            self._adopt(block.arguments[number], values[number], parts, add)
        if is_function:
            self.run(holder)
        else:
            self.block(block)

    def _leave(self, op: Operation, ends: Sequence[Operation], numbers: Sequence[int]) -> None:
        """Makes the terminators and the op give the extras of these results."""
        for number in numbers:
            given = [end.operands[number] for end in ends]
            if any(each not in self.parts or each.type is not given[0].type for each in given):
                raise op.error(f"gives different kinds of {self.noun} as result {number}")
            parts = self.parts[given[0]]
            is_fixed = all(self.parts[each].is_fixed for each in given)
            parts = dataclasses.replace(parts, is_fixed=is_fixed)
            self._adopt(op.results[number], given[0], parts, op.append_result)

    def _return_extras(self, end: Operation, numbers: Sequence[int]) -> None:
        parts = (self.parts.get(end.operands[number]) for number in numbers)
        extras = [extra for each in parts if each for extra in each.extras]
        for extra in extras:
            if end.name == func.RETURN and (function := end.parent_op):
                func.add_result(function, extra)
            else:
                end.append_operand(extra)

    def regions(self, op: Operation) -> None:
        """Goes through a conditional or a loop that has regions."""
        blocks = [region.entry for region in op.regions]
        passed = self._containers(op.operands, blocks[-1].arguments)
        if passed:
            editing.yield_only_predicate(op)
        for block in blocks:
            self._enter(block, op.operands, passed)
        ends = [block.terminator for block in blocks[op.name == calls.WHILE_REGION :]]
        numbers = list(passed or self._containers(ends[0].operands, op.results))
        for end in ends:
            self._return_extras(end, numbers)
        self._leave(op, ends, numbers)
        _append_extras(op, passed)

    def _functions(self, op: Operation) -> None:
        values, functions = list(calls.passed_operands(op)), editing.functions_of(op)
        if self._open.intersection(functions):
            return
        slots = functions[0].body.arguments if functions[0] not in self._callees else values
        passed = {
            number: self.passed_parts(op, number, value)
            for number, value in enumerate(values)
            if value in self.parts and self._takes_container(functions[0], slots[number], number)
        }
        is_new = op.name not in calls.CALLS or functions[0] not in self._callees
        functions = self._decomposed(op, functions, passed)
        if is_new:
            for function in functions:
                self._enter(function.body, values, passed)
        is_loop = op.name in calls.WHILES
        ends = [function.body.terminator for function in functions[is_loop:]]
        returns_extras = is_loop or self.is_value
        numbers = list(passed if is_loop else self._containers(ends[0].operands, op.results))
        if returns_extras:
            for end in ends if is_new else ():
                self._return_extras(end, numbers)
            self._leave(op, ends, numbers)
        _append_extras(op, passed)
        forward_results(op, functions)
        if op.name == func.CALL:
            for result, returned in zip(op.results, ends[0].operand_types, strict=True):
                result.type = returned
        op.attributes.pop("output_shapes", None)

    def _takes_container(self, function: Operation, slot: Value, number: int) -> bool:
        if decomposed := self._callees.get(function):
            return decomposed.body.arguments[number] in self.parts
        return self._is_container(slot.type)

    def _decomposed(
        self, op: Operation, functions: list[Operation], passed: _Passed
    ) -> list[Operation]:
        """The functions that `op` is to run from now on."""
        changes = bool(passed) or any(map(tf.is_variant, op.result_types))
        if op.name not in calls.CALLS:
            return self._copier.own_functions(op) if changes else functions
        (callee,) = functions
        if callee not in self._callees:
            is_copied = changes and is_public(callee)
            self._callees[callee] = self._copier.copy(callee, self.suffix) if is_copied else callee
            if self.hides_callees and not changes and not self.strict:
                callee.attributes["sym_visibility"] = "private"
        elif any(
            op.operands[number].type is not self._callees[callee].body.arguments[number].type
            for number in passed
        ):
            raise op.error(
                f"passes another kind of {self.noun} than an earlier call of its function",
                "run tf-guarantee-all-funcs-one-use first",
            )
        editing.set_functions(op, [self._callees[callee]])
        return [self._callees[callee]]


def _append_extras(op: Operation, passed: _Passed) -> None:
    for parts in passed.values():
        for extra in parts.extras:
            op.append_operand(extra)


def handle_uses(handle: Value) -> Iterator[Operation]:
    """The ops that take `handle` first, here and in the functions that it is passed to."""

    def copies(user: Operation, number: int) -> list[Value]:
        if user.name in traits.IDENTITY or user.name in calls.WHILES:
            return [*editing.receivers(user, number), user.results[number]]
        return (
            editing.receivers(user, number)
            if user.name in editing.FUNCTIONAL
            else carriers(user, number)
        )

    for each in reachable([handle], lambda value: (v for use in value.uses for v in copies(*use))):
        yield from (user for user, number in each.uses if number == 0 and not copies(user, number))
