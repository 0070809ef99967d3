"""Sparse conditional constant propagation."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tfbridge.analysis.call_graph import CallGraph
from tfbridge.dialects import cf, func, tf
from tfbridge.dialects.tf import calls
from tfbridge.ir import (
    Attribute,
    Block,
    Builder,
    DenseElements,
    Operation,
    Region,
    RegionEdge,
    Value,
    attribute_key,
    constant_attribute,
    constant_builder,
    fold,
    is_dead,
    is_public,
    operation_pass,
    region_selector,
)
from tfbridge.ir.region_flow import edges_of
from tfbridge.ir.rewriter import ConstantPool


@operation_pass("sccp")
def sccp(op: Operation) -> None:
    """Replaces the values that are the same constant on every path that can run.

    It follows branches, conditionals and loops with regions, and calls. A value counts as constant
    until shown otherwise, so one that a loop carries along unchanged is found too.
    """
    facts, pool = _Solver(op).solve(), ConstantPool(op)

    def substitute(value: Value, b: Builder) -> None:
        known = facts.get(value)
        if known and value.use_count and (constant := known.build(b, value)):
            value.replace_uses(constant)
            assert constant.op is not None
            pool.adopt(constant.op)

    for each in list(op.walk()):
        if each.spec.constant:
            pool.adopt(each)
        elif any(facts.get(result) for result in each.results):
            for result in each.results:
                substitute(result, Builder.before(each))
            if is_dead(each) and not each.regions:
                each.erase()
    for holder in (op, *op.walk()):
        for block in holder.blocks:
            for argument in block.arguments:
                substitute(argument, Builder.at_start(block, argument.location))


class _Constant(NamedTuple):
    """The lattice element of a value that is one constant."""

    attribute: Attribute
    source: str
    """The name of the op that it came from, whose dialect knows how to make it."""

    def build(self, b: Builder, like: Value) -> Value | None:
        held, make = self.attribute, constant_builder.get(self.source)
        if isinstance(held, DenseElements) and not tf.compatible(held.type, like.type):
            return None
        return make(b, held, like.type) if make else None


_Fact = _Constant | None
"""None says that the value varies. A value with no fact yet has not been seen to exist."""


class _Solver:
    """The worklist solver over values and live blocks."""

    def __init__(self, scope: Operation) -> None:
        self._facts: dict[Value, _Fact] = {}
        self._copies: dict[Value, dict[Value, None]] = defaultdict(dict)
        self._live: set[Block] = set()
        self._queue: deque[Operation] = deque()
        self._queued: set[Operation] = set()
        self._returned: dict[Operation, list[Value]] = {}
        """Stand-ins for the results of each function whose calls are followed."""
        self._only_called: set[Operation] = set()
        if scope.spec.symbol_table:
            for function, users in CallGraph(scope).users.items():
                if func.has_body(function):
                    types = func.function_type(function).results
                    self._returned[function] = list(map(Value, types))
                    if not is_public(function) and all(_calls(op, function) for op in users):
                        self._only_called.add(function)
        self._give_up_on_regions(scope)

    def solve(self) -> dict[Value, _Fact]:
        while self._queue:
            op = self._queue.popleft()
            self._queued.remove(op)
            self._visit(op)
        return self._facts

    def _enqueue(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            if op.parent in self._live and op not in self._queued:
                self._queued.add(op)
                self._queue.append(op)

    def _learn(self, value: Value, fact: _Fact) -> None:
        pending = [(value, fact)]
        while pending:
            value, fact = pending.pop()
            if value in self._facts:
                if (old := self._facts[value]) is None or (fact and _same(old, fact)):
                    continue
                fact = None
            self._facts[value] = fact
            self._enqueue(user for user, number in value.uses if _depends_on(user, number))
            pending += [(copy, fact) for copy in self._copies.get(value, ())]

    def _flow(self, sources: Iterable[Value], targets: Iterable[Value]) -> None:
        """From now on each target may be whatever its source is."""
        for source, target in zip(sources, targets, strict=False):
            self._copies[source][target] = None
            if source in self._facts:
                self._learn(target, self._facts[source])

    def _enter(self, block: Block, arguments: Iterable[Value] = ()) -> None:
        self._flow(arguments, block.arguments)
        if block not in self._live:
            self._live.add(block)
            self._enqueue(block)

    def _give_up(self, values: Iterable[Value]) -> None:
        for value in values:
            self._learn(value, None)

    def _give_up_on_block(self, block: Block) -> None:
        self._give_up(block.arguments)
        self._enter(block)

    def _give_up_on_regions(self, op: Operation) -> None:
        self._give_up(op.results)
        for region in op.regions:
            if region.blocks:
                self._give_up_on_block(region.entry)

    def _visit(self, op: Operation) -> None:
        if op.spec.constant:
            self._learn(op.result, _Constant(op.attributes["value"], op.name))
        elif op.name in (cf.BR, cf.COND_BR):
            edges = cf.edges(op)
            for number in self._choices(op, len(edges)):
                self._enter(*edges[number])
        elif flow := edges_of(op):
            self._follow(op, flow)
        elif op.name == func.RETURN and op.parent_op in self._returned:
            self._flow(op.operands, self._returned[op.parent_op])
        elif (callee := calls.callee(op)) in self._returned and _calls(op, callee):
            self._enter(callee.body, calls.passed_operands(op))
            self._flow(self._returned[callee], op.results)
        elif op.regions or op.successors or op.name in calls.CALLS:
            if op not in self._only_called:
                self._give_up_on_regions(op)
            for block in op.successors:
                self._give_up_on_block(block)
        elif op.results:
            self._simulate(op)

    def _choices(self, op: Operation, count: int) -> Sequence[int]:
        """The ways that may be taken, given what is known of the first operand."""
        if op.name == cf.BR:
            return [0]
        if op.operands[0] not in self._facts:
            return []
        selector = self._selector(op)
        return range(count) if selector is None else [0 if selector else 1]

    def _selector(self, op: Operation) -> int | None:
        fact = self._facts[op.operands[0]]
        selector = fact.attribute if fact else None
        if isinstance(selector, DenseElements) and selector.array.size == 1:
            selector = selector.array.item()
        return selector if isinstance(selector, int) else None

    def _follow(self, op: Operation, edges: Sequence[RegionEdge]) -> None:
        """Takes the edges between the op and those of its regions that may run."""
        live: set[Region | None] = {None, *op.regions}
        if select := region_selector.get(op.name):
            if op.operands[0] not in self._facts:
                return
            if (selector := self._selector(op)) is not None:
                live = {None, select(op, selector)}
        edges = [edge for edge in edges if edge.source in live and edge.target in live]
        received = {value for edge in edges for value in edge.receivers}
        for edge in edges:
            self._flow(edge.values, edge.receivers)
            if edge.target is not None:
                self._give_up(v for v in edge.target.entry.arguments if v not in received)
                self._enter(edge.target.entry)
        self._give_up(value for value in op.results if value not in received)

    def _simulate(self, op: Operation) -> None:
        if not all(operand in self._facts for operand in reversed(op.operands)):
            return
        if all(result in self._facts and not self._facts[result] for result in op.results):
            return
        originals = list(op.operands)
        folded = self._fold_with_facts(op) or [None] * len(op.results)
        for result, known in zip(op.results, folded, strict=True):
            if isinstance(known, Value) and known in originals:
                self._flow([known], [result])
                continue
            attribute = constant_attribute(known) if isinstance(known, Value) else known
            self._learn(result, None if attribute is None else _Constant(attribute, op.name))

    def _fold_with_facts(self, op: Operation) -> list[Value | Attribute] | None:
        """Folders look at the ops that define operands, so constants stand in for a moment."""
        originals, scratch = list(op.operands), Builder(Block())
        stand_ins = [
            fact.build(scratch, value)
            if (fact := self._facts[value]) and constant_attribute(value) is None
            else None
            for value in originals
        ]
        if not any(stand_ins):
            return fold(op)
        op.set_operands(new or old for new, old in zip(stand_ins, originals, strict=True))
        try:
            return fold(op)
        finally:
            op.set_operands(originals)


def _same(first: _Constant, second: _Constant) -> bool:
    return attribute_key(first.attribute) == attribute_key(second.attribute)


def _calls(op: Operation, function: Operation) -> bool:
    """Whether `op` is a plain call of `function`, with a value for each argument and result."""
    signature = func.function_type(function)
    counts = len(calls.passed_operands(op)), len(op.results)
    fits = counts == (len(signature.inputs), len(signature.results))
    return fits and calls.callee(op) is function


def _depends_on(op: Operation, operand: int) -> bool:
    """Whether to visit `op` again for news of an operand, which is not just handed on."""
    if op.name == cf.COND_BR or region_selector.get(op.name):
        return operand == 0
    return bool(op.results) and not op.regions and op.name not in calls.CALLS
