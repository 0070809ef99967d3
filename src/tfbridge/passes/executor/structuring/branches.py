"""Turning the nodes of one frame into straight-line code with nested conditionals."""

from collections.abc import Iterator, Sequence

from tfbridge.dialects import tf, tf_executor
from tfbridge.dialects.tf.calls import CASE_REGION, IF_REGION, YIELD
from tfbridge.dialects.tf.types import without_ref
from tfbridge.dialects.tf_executor import CONTROL_TRIGGER, ISLAND, MERGE
from tfbridge.ir import (
    Block,
    Builder,
    Operation,
    Region,
    TensorType,
    Type,
    Value,
    i1,
    is_effect_free,
)
from tfbridge.passes.executor.structuring.guards import Guard, Guards, holds, may_hold
from tfbridge.passes.executor.structuring.scheduling import Step, schedule


def convert(b: Builder, value: Value, type: Type) -> Value:
    """The same tensor under another type. A reference is read if the type is not one."""
    return value if value.type is type else b.value("tf.Identity", [value], type)


def holds_no_effects(op: Operation) -> bool:
    return all(is_effect_free(inner) for region in op.regions for inner in region.entry)


class Emitter:
    """Writes scheduled nodes as straight-line code and conditionals.

    Moves the ops out of islands. The emptied nodes are the caller's to erase.
    """

    def __init__(self, guards: Guards) -> None:
        self.guards = guards
        self.values: dict[Value, Value] = {}
        """What each output of a node has become."""
        self._closed_branches: set[Block] = set()
        self._exported: dict[Value, Value] = {}
        self._conditionals: list[Operation] = []

    def steps(self, nodes: Sequence[Operation], known: Guard) -> Iterator[Step]:
        """For live nodes in topological order, at a place where `known` holds."""
        deciders = {node: self._decider(node, known) for node in nodes}
        return schedule(
            deciders, self.guards.predecessors, lambda node: not holds(self._guard(node), known)
        )

    def emit_all(self, block: Block, nodes: Sequence[Operation], known: Guard) -> None:
        for step in self.steps(nodes, known):
            self.emit(block, step, known)

    def emit(self, block: Block, step: Step, known: Guard) -> None:
        node = step.nodes[-1]
        b = Builder.at_end(block, node.location)
        if step.predicate is not None:
            self._emit_conditional(b, step.predicate, step.nodes, known)
        elif node.name == ISLAND:
            self._emit_island(b, node)
        elif node.name == MERGE:
            self._emit_merge(b, node, known)
        elif node.name != CONTROL_TRIGGER:
            data = self.look_up(node.operands[0])
            for output in node.results[:-1]:
                if output in self.guards.used:
                    self.values[output] = convert(b, data, output.type)

    def look_up(self, value: Value) -> Value:
        found = self.values.get(value, value)
        while found.block in self._closed_branches:
            if found not in self._exported:
                self._exported[found] = _export(found)
            found = self._exported[found]
        return found

    def require(self, user: Operation, value: Value, known: Guard) -> None:
        guard = self.guards.of(value)
        if guard is None or not holds(guard, known):
            raise (value.op or user).error(
                f"runs in one branch of a conditional only, but '{user.name}' always needs it",
                "take the Merge that ends the conditional instead",
            )

    def finish(self) -> None:
        """Settles the conditionals, once none can gain a result any more."""
        for op in self._conditionals:
            op.attributes["is_stateless"] = holds_no_effects(op)
            if op.attributes["is_stateless"] and not op.results:
                op.erase()

    def _guard(self, node: Operation) -> Guard:
        guard = self.guards.of_node[node]
        assert guard is not None
        return guard

    def _candidates(self, merge: Operation, known: Guard) -> dict[int, Guard]:
        """The guards of the inputs that may be live, by their numbers."""
        guards = enumerate(map(self.guards.of, tf_executor.data_inputs(merge)))
        found = {n: guard for n, guard in guards if guard is not None and may_hold(guard, known)}
        if not found:
            raise merge.error("has no input for some branches of the conditional that it ends")
        return found

    def _decider(self, node: Operation, known: Guard) -> Value | None:
        """The outermost open predicate that says whether the node runs or what it forwards."""
        guard = self._guard(node)
        if node.name == MERGE and holds(guard, known):
            candidates = list(self._candidates(node, known).values())
            guard = next((each for each in candidates if holds(each, known)), candidates[0])
        return next((predicate for predicate in guard if predicate not in known), None)

    def _emit_island(self, b: Builder, island: Operation) -> None:
        for op in island.walk():
            for number, value in enumerate(op.operands):
                if value in self.values:
                    op.set_operand(number, self.look_up(value))
        self.values.update(zip(island.results, b.inline_block(island.body), strict=False))

    def _emit_merge(self, b: Builder, merge: Operation, known: Guard) -> None:
        number = next(n for n, each in self._candidates(merge, known).items() if holds(each, known))
        output, index, _ = merge.results
        if output in self.guards.used:
            self.values[output] = convert(b, self.look_up(merge.operands[number]), output.type)
        if index in self.guards.used:
            self.values[index] = convert(b, tf.constant(b, number), index.type)

    def _emit_conditional(
        self, b: Builder, predicate: Value, nodes: list[Operation], known: Guard
    ) -> None:
        merges = [node for node in nodes if predicate not in self._guard(node)]
        outputs = [v for merge in merges for v in merge.results[:-1] if v in self.guards.used]
        selector = self.look_up(predicate)
        selector = convert(b, selector, TensorType((), without_ref(selector.type.element)))
        is_if = selector.type.element is i1
        branches = [Block() for _ in range(self.guards.output_counts[predicate])]
        members: list[list[Operation]] = [[] for _ in branches]
        for node in nodes:
            taken = self._guard(node).get(predicate)
            for each in members if taken is None else [members[taken]]:
                each.append(node)
        for taken, block in enumerate(branches):
            self.emit_all(block, members[taken], {**known, predicate: taken})
            block.append(Operation(YIELD, map(self.look_up, outputs), location=b.location))
        op = b.create(
            IF_REGION if is_if else CASE_REGION,
            [selector],
            [output.type for output in outputs],
            regions=map(Region, reversed(branches) if is_if else branches),
        )
        self.values.update(zip(outputs, op.results, strict=True))
        self._closed_branches.update(branches)
        self._conditionals.append(op)


def _export(value: Value) -> Value:
    """Makes a value of one branch a result, for a later conditional on the same predicate."""
    conditional = value.block.parent_op
    assert conditional is not None
    for region in conditional.regions:
        end, given = region.entry.terminator, value
        if region.entry is not value.block:
            shape = tf.ShapeAttr(value.type.shape)
            given = Builder.before(end).value("tf.FakeParam", (), value.type, shape=shape)
        end.append_operand(given)
    return conditional.append_result(value.type)
