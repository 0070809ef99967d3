"""When each node of an acyclic graph runs.

A Switch makes all its outputs but one dead, and a node with a dead input is dead too. Only a
Merge, which needs one live input, and a ControlTrigger, which needs none, bring an edge to life.
"""

import heapq
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from tfbridge.dialects import tf, tf_executor
from tfbridge.dialects.tf_executor import CONTROL_TRIGGER, LOOP_COND, MERGE, SWITCH, SWITCH_N
from tfbridge.ir import Operation, Value

Guard: TypeAlias = Mapping[Value, int]
"""The Switch output that each predicate must select, outermost predicate first."""

MAX_DEPTH = 100


def holds(guard: Guard, known: Guard) -> bool:
    return all(known.get(predicate) == taken for predicate, taken in guard.items())


def may_hold(guard: Guard, known: Guard) -> bool:
    return all(known.get(predicate, taken) == taken for predicate, taken in guard.items())


def _conjunction(guards: Sequence[Guard | None]) -> Guard | None:
    """The longest goes first, as it knows best how the conditionals were nested."""
    live = [guard for guard in guards if guard is not None]
    combined = max(live, key=len, default={})
    for guard in live:
        if guard is not combined and not holds(guard, combined):
            if not may_hold(guard, combined):
                return None
            combined = {**combined, **guard}
    return combined if len(live) == len(guards) else None


class Guards:
    """The guards of the nodes of one frame. None stands for a node that can never run."""

    def __init__(self, nodes: Sequence[Operation]) -> None:
        inside = set(nodes)
        inputs = {node: tf_executor.node_inputs(node) for node in nodes}
        self.predecessors = {
            node: list({value.op: None for value in values if value.op and value.op in inside})
            for node, values in inputs.items()
        }
        self.used = {value for node in nodes for value in node.results if value.use_count}
        """The outputs that had a use, before any op was moved."""
        self.output_counts: dict[Value, int] = {}
        """How many ways each predicate can go."""
        self.of_node: dict[Operation, Guard | None] = {}
        """In topological order."""
        self._of_output: dict[Value, Guard | None] = {}
        self._originals: dict[Value, Value] = {}
        for node in _topological_order(nodes, self.predecessors):
            self.of_node[node] = self._node_guard(node, inputs[node])
            self._record_outputs(node)

    def of(self, value: Value) -> Guard | None:
        if value in self._of_output:
            return self._of_output[value]
        return self.of_node.get(value.op, {}) if value.op else {}

    def _node_guard(self, node: Operation, inputs: list[Value]) -> Guard | None:
        if node.name == MERGE:
            live = self._live(tf_executor.data_inputs(node))
            if not live:
                return None
            return {p: n for p, n in live[0].items() if all(each.get(p) == n for each in live)}
        if node.name == CONTROL_TRIGGER:
            # It always runs, but can only wait for a loop's body from inside that body.
            taken = (item for guard in self._live(inputs) for item in guard.items())
            return {p: n for p, n in taken if n and p.defined_by(LOOP_COND)}
        return _conjunction([self.of(value) for value in inputs])

    def _live(self, values: Iterable[Value]) -> list[Guard]:
        return [guard for guard in map(self.of, values) if guard is not None]

    def _record_outputs(self, node: Operation) -> None:
        if node.name in (SWITCH, SWITCH_N):
            self._record_switch(node)
        elif (op := tf_executor.wrapped_op(node)) and op.name == "tf.Identity" and op.operands:
            self._record_copy(op.operands[0], node.results[0])

    def _record_switch(self, switch: Operation) -> None:
        data, predicate = switch.operands[:2]
        predicate, outputs = self._originals.get(predicate, predicate), switch.results[:-1]
        if self.output_counts.setdefault(predicate, len(outputs)) != len(outputs):
            raise switch.error("shares its index with a switch that has another number of outputs")
        guard = self.of_node[switch]
        if guard is not None and len(guard) >= MAX_DEPTH:
            raise switch.error(f"lies in more than {MAX_DEPTH} conditionals, which is the limit")
        for output in outputs:
            is_live = guard is not None and guard.get(predicate, output.index) == output.index
            self._of_output[output] = (
                {**(guard or {}), predicate: output.index} if is_live else None
            )
            self._record_copy(data, output)

    def _record_copy(self, source: Value, copy: Value) -> None:
        """Copies of a predicate are one predicate, but two reads of a variable are not."""
        if not isinstance(source.type.element, tf.RefType):
            self._originals[copy] = self._originals.get(source, source)


def _topological_order(
    nodes: Sequence[Operation], predecessors: Mapping[Operation, Sequence[Operation]]
) -> list[Operation]:
    """As close to the given order as the edges allow."""
    waiting = [len(predecessors[node]) for node in nodes]
    followers: dict[Operation, list[int]] = {node: [] for node in nodes}
    for number, node in enumerate(nodes):
        for earlier in predecessors[node]:
            followers[earlier].append(number)
    ready = [number for number, count in enumerate(waiting) if not count]
    order = []
    while ready:
        order.append(nodes[heapq.heappop(ready)])
        for number in followers[order[-1]]:
            waiting[number] -= 1
            if not waiting[number]:
                heapq.heappush(ready, number)
    if len(order) < len(nodes):
        stuck = next(node for node, count in zip(nodes, waiting, strict=True) if count)
        raise stuck.error("waits for a loop that needs one of its own exits before it can start")
    return order
