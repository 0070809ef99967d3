"""Moving the reads of variables before an op that runs other code, and the writes after it.

Handles are taken not to alias, as in TensorFlow. One that reaches any op but a read or an
assignment stays where it is.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

from tfbridge.analysis.callees import callees_first, functions_run
from tfbridge.dialects import func, tf, tf_device
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.variables import IS_INITIALIZED, READ, assign
from tfbridge.ir import Builder, Operation, Type, Value, symbol_table
from tfbridge.passes.shapes.refinement import relax
from tfbridge.passes.state import editing
from tfbridge.passes.state.variables.handles import forward_handles, forward_results
from tfbridge.passes.state.variables.usage import (
    Usage,
    drop_dead_variables,
    forward_stores,
    held_type,
    is_private,
    run_accesses,
    usage_in,
)


@dataclass
class _Signature:
    """What became of the handles among the arguments of some functions."""

    functions: Sequence[Operation]
    values: dict[int, Type]
    unused: set[int]
    written: list[int]
    dropped_results: set[int]


class Lifter:
    """Lifts the accesses to variables out of calls and control flow, from the inside out."""

    def __init__(self, origin: Operation, keeps_shapes: bool = True) -> None:
        self._copier = editing.Copier(symbol_table(origin))
        self._keeps_shapes = keeps_shapes
        self._finished: set[Operation] = set()
        self._callees: dict[Operation, _Signature] = {}

    def lift_inside(self, scope: Operation) -> None:
        """Leaves the accesses of a function or a cluster directly in its block."""
        roots = (function for op in scope.walk() for function in functions_run(op))
        for function in (*callees_first(roots), scope):
            if function not in self._finished and len(function.regions[0].blocks) == 1:
                self._lift_body(function)
                self._finished.add(function)

    def _lift_body(self, scope: Operation) -> None:
        forward_handles(scope)
        functional = list(scope.walk(*editing.FUNCTIONAL))
        for op in functional:
            self._bypass_results(op)
        if functional:
            forward_handles(scope)
        for op in scope.walk(IS_INITIALIZED, "tf.DestroyResourceOp"):
            if op.name == IS_INITIALIZED:
                op.replace([tf.constant(Builder.before(op), True)])
            elif is_private(op.operands[0]):
                op.erase()
        for op in scope.walk(*editing.FUNCTIONAL, *calls.REGION_CONTROL_FLOW, post_order=True):
            if op.regions:
                self.lift_regions(op)
            elif any(map(tf.is_resource, op.operand_types)):
                self._lift_functions(op)
        forward_stores(usage_in(scope.body, may_return=scope.name == func.FUNC))
        drop_dead_variables(scope.body)

    # Regions

    def lift_regions(self, op: Operation) -> None:
        """For a cluster, or control flow whose inner control flow has been lifted."""
        is_loop = op.name == calls.WHILE_REGION
        handles = [result for result in op.results if tf.is_resource(result.type)]
        if handles and op.name != tf_device.CLUSTER:
            raise _untied(op, handles[0])
        blocks = [region.entry for region in op.regions]
        usages = [usage_in(block) for block in blocks]
        if is_loop and any(usage.writes for usage in usages[0].values()):
            _test_at_end_of_body(op)
            usages = [usage_in(block) for block in blocks]
        for block, usage in zip(blocks, usages, strict=True):
            forward_stores(usage)
            drop_dead_variables(block)
        before, after = Builder.before(op), Builder.after(op)
        for handle in {handle: None for usage in usages for handle in usage}:
            uses = [usage.get(handle, Usage()) for usage in usages]
            is_outer = not (handle.op and handle.op.parent is None) and handle.block not in blocks
            is_liftable = is_outer and not any(use.escapes for use in uses)
            if is_liftable and (result := self._lift_handle(before, op, handle, uses)):
                assign(after, handle, result)

    def _lift_handle(
        self, b: Builder, op: Operation, handle: Value, uses: Sequence[Usage]
    ) -> Value | None:
        """Returns the new result that holds the variable's value, if it is written."""
        blocks, writes = [region.entry for region in op.regions], [use.writes for use in uses]
        initial = None
        if not all(writes) or any(use.reads_initial_value for use in uses):
            initial = b.value(READ, [handle], held_type(handle, uses, self._keeps_shapes))
        if op.name == calls.WHILE_REGION and initial is not None and any(writes):
            editing.yield_only_predicate(op)
            op.append_operand(initial)
            for block, use in zip(blocks, uses, strict=True):
                last = run_accesses(use.accesses, block.add_argument(initial.type, op.location))
            assert last is not None
            blocks[1].terminator.append_operand(last)
            return op.append_result(initial.type)
        finals = [value for use in uses if (value := run_accesses(use.accesses, initial))]
        if not any(writes):
            return None
        for block, value in zip(blocks, finals, strict=True):
            block.terminator.append_operand(value)
        return op.append_result(functools.reduce(relax, (value.type for value in finals)))

    # Functions

    def _bypass_results(self, op: Operation) -> None:
        if not any(map(tf.is_resource, op.result_types)):
            return
        functions = editing.functions_of(op)
        for result in forward_results(op, functions):
            if op.name in calls.CALLS:
                raise functions[0].error("returns a resource that is none of its arguments")
            if result.use_count or op.name in calls.WHILES:
                raise _untied(op, result)

    def _lift_functions(self, op: Operation) -> None:
        if op.name not in calls.CALLS:
            signature = self._rewrite(op, self._copier.own_functions(op))
        else:
            (callee,) = editing.functions_of(op)
            if callee not in self._finished:
                raise op.error("passes variables to a function that calls itself")
            if callee not in self._callees:
                lifted = self._copier.copy(callee, "_resource_lifted")
                self._callees[callee] = self._rewrite(op, [lifted])
            signature = self._callees[callee]
            editing.set_functions(op, signature.functions)
        _adapt_caller(op, signature)

    def _rewrite(self, op: Operation, functions: Sequence[Operation]) -> _Signature:
        is_loop = op.name in calls.WHILES
        blocks = [function.body for function in functions]
        usages = [usage_in(block, may_return=True) for block in blocks]
        signature = _Signature(functions, {}, set(), [], set())
        if not is_loop:
            signature.dropped_results = {r.index for r in op.results if tf.is_resource(r.type)}
            for block in blocks:
                editing.drop_returned(block, signature.dropped_results)
        for number, handle in enumerate(calls.passed_operands(op)):
            arguments = [block.arguments[number] for block in blocks]
            uses = [each.get(a, Usage()) for each, a in zip(usages, arguments, strict=True)]
            if not tf.is_resource(handle.type) or any(use.escapes for use in uses):
                continue
            if not any(use.accesses for use in uses):
                signature.unused.add(number)
                continue
            if is_loop and uses[0].writes:
                raise op.error(
                    "has a condition that writes a variable",
                    "run tf-functional-control-flow-to-regions and inline first",
                )
            declared = arguments[0] if op.name in calls.CALLS else handle
            type = signature.values[number] = held_type(declared, uses, self._keeps_shapes)
            if writes := any(use.writes for use in uses):
                signature.written.append(number)
            for function, argument, use in zip(functions, arguments, uses, strict=True):
                argument.type = type
                last = run_accesses(use.accesses, argument) or argument
                if is_loop and function is functions[1]:
                    function.body.terminator.set_operand(number, last)
                elif writes and not is_loop:
                    func.add_result(function, last)
        if is_loop:
            signature.dropped_results = signature.unused
            editing.drop_returned(blocks[1], signature.unused)
        for block in blocks:
            editing.drop_arguments(block, signature.unused)
        return signature


def _adapt_caller(op: Operation, signature: _Signature) -> None:
    before, after = Builder.before(op), Builder.after(op)
    handles = list(calls.passed_operands(op))
    skipped = len(op.operands) - len(handles)
    for number, type in signature.values.items():
        op.set_operand(skipped + number, before.value(READ, [handles[number]], type))
        if op.name in calls.WHILES:
            op.results[number].type = type
    returned = func.function_type(signature.functions[0]).results
    for position, number in enumerate(signature.written, len(returned) - len(signature.written)):
        if op.name in calls.WHILES:
            result = op.results[number]
        else:
            is_call = op.name in calls.CALLS
            result = op.append_result(returned[position] if is_call else signature.values[number])
        assign(after, handles[number], result)
    editing.drop_operands(op, {skipped + number for number in signature.unused})
    editing.drop_results(op, signature.dropped_results)


def _test_at_end_of_body(loop: Operation) -> None:
    """Runs the condition before the loop and after each turn, and carries its answer."""
    editing.yield_only_predicate(loop)
    condition, body = (region.entry for region in loop.regions)
    for op in (loop, body.terminator):
        op.append_operand(Builder.before(op).clone_block(condition, op.operands)[0])
    for op in reversed(condition.ops):
        op.erase()
    answer = condition.add_argument(calls.PREDICATE)
    Builder.at_end(condition, loop.location).create(calls.YIELD, [answer])
    body.add_argument(calls.PREDICATE)
    loop.append_result(calls.PREDICATE)


def _untied(op: Operation, result: Value) -> Exception:
    return op.error(
        f"has a resource as result {result.index} that is not the same one on every path",
        "choose between the values of variables, not between the variables",
    )
