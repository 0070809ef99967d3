"""Sweeping a module in program order, into regions and callees and out again."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from tfbridge.analysis.call_graph import CallGraph
from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.forwarding import WRAPPERS, is_loop_invariant, only_return
from tfbridge.dialects.tf.ops.xla.host_compute import host_function
from tfbridge.dialects.tf.types import relax_shape
from tfbridge.ir import (
    Block,
    Operation,
    TensorType,
    Type,
    Value,
    emit,
    is_loop,
    symbol_name,
    symbol_table,
)
from tfbridge.ir.region_flow import edges_of
from tfbridge.passes.shapes import attached_functions
from tfbridge.passes.shapes.containers import find_containers
from tfbridge.passes.shapes.op_inference import OpInference
from tfbridge.passes.shapes.refinement import Refinements, relax
from tfbridge.passes.shapes.speculation import Speculation

Task: TypeAlias = Iterator["Task"]
"""Yields the tasks to finish before it goes on, so calls may nest deeper than Python's stack."""

_HOST_SWEEPS = 10


class Propagation:
    """The fixed-point iteration of shape inference over a module.

    Changes types and nothing else; `commit` then makes the module valid again.
    """

    def __init__(self, module: Operation, strict: bool, jax_kernels: bool = False) -> None:
        self.module = module
        self.graph = CallGraph(module)
        self.types = Refinements()
        self.speculation = Speculation(needs_proof=strict)
        self.faults: dict[Operation, str] = {}
        """The ops that cannot take the types of their operands, and why."""
        self.guarded: set[Operation] = set()
        """Those of them that may never run."""
        self.taken_branches: dict[Operation, int] = {}
        self._strict = strict
        containers = find_containers(module, self.graph)
        self._ops = OpInference(self.types, self.speculation, containers, strict, jax_kernels)
        self._values = self._ops.values
        self._visited: set[Operation] = set()
        self._shared: set[Operation] = set()
        self._needs_sweep = False
        self._guards = 0
        self._handlers: dict[str, Callable[[Operation], Task]] = {
            **dict.fromkeys(WRAPPERS, self._wrapper),
            **dict.fromkeys(calls.CALLS, self._call),
            **dict.fromkeys(calls.CONDITIONALS, self._conditional),
            **dict.fromkeys(calls.WHILES, self._loop),
            **dict.fromkeys(attached_functions.ATTACHING_OPS, self._attaching_op),
            "tf._XlaHostComputeMlir": self._embedded_host_function,
            "tf_executor.NextIteration.Sink": self._back_edge,
        }

    def run(self, entry_types: Mapping[Value, Type], max_sweeps: int) -> bool:
        """Returns whether the types settled."""
        while True:
            self.types.refine_all(entry_types, entry_types.values())
            settled = any(not self._sweep() for _ in range(max_sweeps))
            if not self.speculation.withdraw_wrong_ones():
                return settled
            self.types.undo()

    def returned_types(self, function: Operation) -> Sequence[Type]:
        end = self.refinable_return(function)
        return end.operand_types if end else func.function_type(function).results

    def refinable_return(self, function: Operation) -> Operation | None:
        return None if function in self.graph.recursive else only_return(function)

    def _sweep(self) -> bool:
        """Returns whether it found something that ops earlier in the module should hear of."""
        self._needs_sweep = False
        for record in (self._visited, self.faults, self.guarded, self.taken_branches):
            record.clear()
        self.speculation.writes.clear()
        self._values.sources.clear()
        self._values.forget()
        for function in self.graph.top_down:
            self._guards = 1 if self.graph.users[function] else 0
            tasks = [self._function(function)]
            while tasks:
                if (inner := next(tasks[-1], None)) is None:
                    tasks.pop()
                else:
                    tasks.append(inner)
        return self._needs_sweep

    def _note(self, op: Operation, fault: str | None) -> None:
        if fault is not None:
            self.faults.setdefault(op, fault)
            if self._guards:
                self.guarded.add(op)

    def _block(self, block: Block) -> Task:
        for op in block:
            if handler := self._handlers.get(op.name):
                yield handler(op)
                continue
            # Other dialects want equal types along their edges, so theirs stay as they are.
            if op.regions and op.spec.dialect == "tf" and edges_of(op):
                yield self._loop_region(op) if is_loop(op) else self._conditional_region(op)
                continue
            if op.regions and not op.spec.symbol_table:
                yield self._guard(map(self._block, op.blocks))
            self._single_op(op)

    def _single_op(self, op: Operation) -> None:
        self._note(op, self._ops.infer(op))
        self._needs_sweep |= self._ops.guess_items(op)

    def _guard(self, tasks: Iterable[Task]) -> Task:
        self._guards += 1
        yield from tasks
        self._guards -= 1

    # Functions

    def _function(self, function: Operation) -> Task:
        if function not in self._visited:
            self._visited.add(function)
            yield from map(self._block, function.regions[0].blocks)

    def _enter(
        self,
        op: Operation,
        function: Operation,
        types: Sequence[Type],
        sources: Iterable[Value | None] = (),
    ) -> Task:
        """Sweeps a function for `op`, which passes it `types` that always equal `sources`."""
        users = self.graph.users.get(function)
        if not users or not func.has_body(function):
            return
        arguments, changes = function.body.arguments, self.types.changes
        if function not in self.graph.recursive:
            if users[0] is users[-1]:
                self._note(op, self.types.refine_all(arguments, types))
                self._equate(arguments, sources)
            elif self._is_news(arguments, types) and self._callers_agree(function, op):
                self._note(op, self.types.refine_all(arguments, types))
        if self.types.changes != changes and function in self._visited:
            self._visited.remove(function)
            self._values.forget()
            self._needs_sweep = True
        yield self._function(function)

    @staticmethod
    def _is_news(values: Sequence[Value], types: Sequence[Type]) -> bool:
        pairs = zip(values, types, strict=False)
        return any(tf.refine(value.type, type) is not value.type for value, type in pairs)

    def _callers_agree(self, function: Operation, op: Operation) -> bool:
        users, types = self.graph.users[function], op.operand_types
        # From the last, which is the least likely to have been refined yet.
        if all(
            user.name in calls.CALLS and user.operand_types == types for user in reversed(users)
        ):
            return True
        if op.name in calls.FUNCTIONAL_CONTROL_FLOW and function not in self._shared:
            self._shared.add(function)
            emit(
                "warning",
                function.location,
                f"@{symbol_name(function)} has {len(users)} users, so it takes the shapes of none",
                "run tf-guarantee-all-funcs-one-use first",
            )
        return False

    def _equate(self, values: Iterable[Value], sources: Iterable[Value | None]) -> None:
        for value, source in zip(values, sources, strict=False):
            if source is not None:
                self._values.sources[value] = source

    def _call(self, op: Operation) -> Task:
        function = calls.callee(op)
        if function is None or op.attributes.get("_disable_call_shape_inference"):
            return
        passed = calls.passed_operands(op)
        yield self._enter(op, function, [value.type for value in passed], passed)
        self._note(op, self.types.refine_all(op.results, self.returned_types(function)))
        if end := self.refinable_return(function):
            self._equate(op.results, end.operands)

    def _attaching_op(self, op: Operation) -> Task:
        functions = calls.called_functions(op)
        is_host = op.name == attached_functions.HOST_COMPUTE
        for sent, received in attached_functions.received_values(op) if is_host else ():
            self.types.refine(received, sent.type)
        yield self._guard(
            self._enter(op, function, attached_functions.argument_types(op, function))
            for function in functions
        )
        for function in functions if is_host else ():
            if len(returned := self.returned_types(function)) == len(op.results):
                self.types.refine_all(op.results, returned)
        self._single_op(op)

    def _embedded_host_function(self, op: Operation) -> Task:
        function = host_function(op)
        if function is not None and func.has_body(function):
            inner = Propagation(symbol_table(function), strict=False)
            entry_types: dict[Value, Type] = dict(
                zip(function.body.arguments, op.operand_types, strict=True)
            )
            inner.run(entry_types, _HOST_SWEEPS)
            self.types.refine_all(op.results, inner.returned_types(function))
        yield from ()

    # Regions that always run

    def _wrapper(self, op: Operation) -> Task:
        yield self._block(op.body)
        for result, given in zip(op.results, op.body.terminator.operands, strict=False):
            self.types.refine(result, given.type)

    def _back_edge(self, sink: Operation) -> Task:
        token, given = sink.operands[:2]
        changes = self.types.changes
        if token.op is not None:
            self.types.refine(token.op.results[0], given.type)
        self._needs_sweep |= self.types.changes != changes
        yield from ()

    # Conditionals

    def _conditional(self, op: Operation) -> Task:
        functions, passed = calls.branch_functions(op), calls.passed_operands(op)
        yield self._guard(self._enter(op, each, op.operand_types[1:], passed) for each in functions)
        self._merge(op, [self.returned_types(function) for function in functions])

    def _conditional_region(self, op: Operation) -> Task:
        blocks = [region.entry for region in op.regions]
        selector = self._values.value(op.operands[0]) if self._strict else None
        if selector is None:
            yield self._guard(map(self._block, blocks))
        else:
            self.taken_branches[op] = calls.chosen_branch(op, selector)
            blocks = [blocks[self.taken_branches[op]]]
            yield self._block(blocks[0])
        yielded = zip(*(block.terminator.operands for block in blocks), strict=True)
        given = [self._without_fake_params(each) for each in yielded]
        self._merge(op, [block.terminator.operand_types for block in blocks])
        self._equate(op.results, (each[0] if len(set(each)) == 1 else None for each in given))
        for block in blocks:
            self._check_yield(block, op.results)

    def _without_fake_params(self, values: Sequence[Value]) -> Sequence[Value]:
        """Nothing reads a FakeParam, so it may as well be what another branch gives."""
        real = [value for value in values if not value.defined_by("tf.FakeParam")] or values
        for value in values:
            if value not in real and tf.compatible(value.type, real[0].type):
                self.types.refine(value, real[0].type)
        return real

    def _merge(self, op: Operation, branches: Sequence[Sequence[Type]]) -> None:
        common = [functools.reduce(relax, types) for types in zip(*branches, strict=True)]
        self._note(op, self.types.refine_all(op.results, common))

    def _check_yield(self, block: Block, targets: Sequence[Value]) -> None:
        end = block.terminator
        for given, target in zip(end.operands, targets, strict=True):
            if not tf.compatible(given.type, target.type):
                self.faults[end] = f"gives {given.type} where {target.type} is declared"
                self.guarded.add(end)

    # Loops

    def _loop(self, op: Operation) -> Task:
        condition, body = calls.loop_functions(op)
        carried = self._carried_types(op)
        invariant = _invariant_values(op)
        yield self._guard(self._enter(op, each, carried, invariant) for each in (condition, body))
        self._leave_loop(op, carried, self.returned_types(body), invariant)

    def _loop_region(self, op: Operation) -> Task:
        condition, body = (region.entry for region in op.regions)
        carried, invariant = self._carried_types(op), _invariant_values(op)
        for block in (condition, body):
            self._note(op, self.types.refine_all(block.arguments, carried))
            self._equate(block.arguments, invariant)
        yield self._guard(map(self._block, (condition, body)))
        self._leave_loop(op, carried, body.terminator.operand_types, invariant)
        for targets in (body.arguments, op.results):
            self._check_yield(body, targets)

    def _may_change_shapes(self, loop: Operation) -> bool:
        """Strict inference proves what it finds, so it needs no promise from the loop."""
        return "shape_invariant" in loop.attributes and not self._strict

    def _carried_types(self, loop: Operation) -> list[Type]:
        if not self._may_change_shapes(loop):
            return self.speculation.carried_types(loop)
        pairs = zip(loop.operand_types, loop.result_types, strict=True)
        return [start.with_shape(relax_shape(start.shape, end.shape)) for start, end in pairs]

    def _leave_loop(
        self,
        loop: Operation,
        carried: Sequence[Type],
        given: Sequence[Type],
        invariant: Sequence[Value | None],
    ) -> None:
        self._equate(loop.results, invariant)
        if not self._may_change_shapes(loop):
            self.speculation.record_loop(loop, carried, given)
            self._note(loop, self.types.refine_all(loop.results, carried))
            return
        changes = self.types.changes
        for result, start, end in zip(loop.results, loop.operand_types, given, strict=True):
            shape = end.shape if tf.is_resource(end) else relax_shape(start.shape, end.shape)
            for element in (start.element, end.element):
                self.types.refine(result, TensorType(shape, element))
        self._needs_sweep |= self.types.changes != changes


def _invariant_values(loop: Operation) -> list[Value | None]:
    """Each operand that the loop never changes, and None for the others."""
    return [
        operand if is_loop_invariant(loop, number) else None
        for number, operand in enumerate(loop.operands)
    ]
