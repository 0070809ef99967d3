"""When each node of an acyclic graph runs.

A Switch makes all its outputs but one dead, and a node with a dead input is dead too. Only a
Merge, which needs one live input, and a ControlTrigger, which needs none, bring an edge to life.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

from tfbridge.dialects import tf, tf_executor
from tfbridge.dialects.tf_executor import (
    CONTROL_TRIGGER,
    ENTER,
    EXIT,
    LOOP_COND,
    MERGE,
    SOURCE,
    SWITCH,
    SWITCH_N,
)
from tfbridge.ir import Operation, Value, i1
from tfbridge.ir.ordering import topological_order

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
    """The guards of the nodes of a frame or a whole graph. None means that a node never runs."""

    def __init__(self, nodes: Sequence[Operation], settled: Mapping[Operation, int]) -> None:
        self.settled = dict(settled)
        """The switches that an enclosing conditional leaves one output, with its number."""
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
        self._equivalents: dict[Value, tuple[Value, bool]] = {}
        """For a predicate that only repeats another: that one, and whether it is negated."""
        for node in _running_order(self.predecessors):
            self.of_node[node] = self._node_guard(node, inputs[node])
            self._record_outputs(node)

    def of(self, value: Value) -> Guard | None:
        if value in self._of_output:
            return self._of_output[value]
        return self.of_node.get(value.op, {}) if value.op else {}

    def _node_guard(self, node: Operation, inputs: list[Value]) -> Guard | None:
        if node.name == MERGE:
            live = self._live(v for v in tf_executor.data_inputs(node) if not v.defined_by(SOURCE))
            if not live:
                return None
            return {p: n for p, n in live[0].items() if all(each.get(p) == n for each in live)}
        if node.name == CONTROL_TRIGGER:
            # It always runs, but can only wait for a loop's body from inside that body.
            taken = (item for guard in self._live(inputs) for item in guard.items())
            return {p: n for p, n in taken if n and p.defined_by(LOOP_COND)}
        guard = _conjunction([self.of(value) for value in inputs])
        if node.name == EXIT and guard is not None:
            return {p: n for p, n in guard.items() if n or not p.defined_by(LOOP_COND)}
        return guard

    def _live(self, values: Iterable[Value]) -> list[Guard]:
        return [guard for guard in map(self.of, values) if guard is not None]

    def _record_outputs(self, node: Operation) -> None:
        op = tf_executor.wrapped_op(node) or node
        if op.name in (SWITCH, SWITCH_N):
            self._record_switch(node)
        elif op.name == "tf.Identity" or (op.name == ENTER and op.attributes.get("is_constant")):
            self._record_copy(op.operands[0], node.results[0])
        elif op.name == "tf.Equal":
            self._record_index_test(op, node.results[0])

    def _record_switch(self, switch: Operation) -> None:
        data, predicate = switch.operands[:2]
        predicate, outputs = self._originals.get(predicate, predicate), switch.results[:-1]
        predicate, is_negated = self._equivalents.get(predicate, (predicate, False))
        if self.output_counts.setdefault(predicate, len(outputs)) != len(outputs):
            raise switch.error("shares its index with a switch that has another number of outputs")
        if (guard := self.of_node[switch]) is None:
            return
        if len(guard) >= MAX_DEPTH:
            raise switch.error(f"lies in more than {MAX_DEPTH} conditionals, which is the limit")
        if predicate in guard:
            self.settled[switch] = guard[predicate] ^ is_negated
        for output in outputs:
            self._record_copy(data, output)
            if switch in self.settled:
                self._of_output[output] = guard if output.index == self.settled[switch] else None
            else:
                self._of_output[output] = {**guard, predicate: output.index ^ is_negated}

    def _record_index_test(self, equal: Operation, outcome: Value) -> None:
        """The gradient of a Merge asks for its value index, which only repeats its predicate."""
        index, wanted = equal.operands
        merge, constant = index.defined_by(MERGE), wanted.op and tf_executor.wrapped_op(wanted.op)
        if not (merge and index.index == 1 and constant and constant.name == "tf.Const"):
            return
        inputs, common = tf_executor.data_inputs(merge), self.of_node.get(merge) or {}
        own = [guard.items() - common.items() for guard in self._live(inputs)]
        number = tf.constant_ints(constant.result) or []
        if len(inputs) == 2 and list(map(len, own)) == [1, 1] and number in ([0], [1]):
            (predicate, taken), (other, its_taken) = own[number[0]].pop(), own[1 - number[0]].pop()
            if predicate is other and taken != its_taken and predicate.type.element is i1:
                self._equivalents[outcome] = predicate, not taken

    def _record_copy(self, source: Value, copy: Value) -> None:
        """Copies of a predicate are one predicate, but two reads of a variable are not."""
        if not tf.is_reference(source.type):
            self._originals[copy] = self._originals.get(source, source)


def _running_order(predecessors: Mapping[Operation, Sequence[Operation]]) -> list[Operation]:
    order = topological_order(predecessors)
    if blocked := predecessors.keys() - order:
        stuck = next(node for node in predecessors if node in blocked)
        raise stuck.error("waits for a loop that needs one of its own exits before it can start")
    return order
