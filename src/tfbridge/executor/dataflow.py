"""Running a graph of Switch and Merge as TensorFlow 1 does.

A node runs once in each iteration of its frame, when a token has come on each of its edges. A
Switch sends a dead token down the side that it does not take. A node that gets one does no work
and sends dead tokens on, until a Merge finds a live one beside it.
"""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfbridge.dialects import tf_executor as ops
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.types import is_reference
from tfbridge.executor.planner import Planner, Results, Starter, coroutine_planner
from tfbridge.executor.tasks import TaskGroup
from tfbridge.ir import Array, Operation, Value
from tfbridge.kernels.cells import dereferenced

Token = Array | None
"""None is dead."""

_DONE = np.array(True)
"""A live token on a control edge."""


@dataclass(eq=False)
class _Frame:
    """One run of a loop."""

    parent: _Iteration | None
    awaited_enters: int
    invariants: dict[Value, Token] = field(default_factory=dict)
    early_iterations: list[_Iteration] = field(default_factory=list)
    """Those that began before all invariants had come."""
    exits: dict[Operation, bool] = field(default_factory=dict)
    """Whether each Exit that has been reached was ever live."""


@dataclass(eq=False)
class _Iteration:
    """One iteration of a frame, with the tokens that have arrived in it."""

    frame: _Frame
    tokens: dict[Value, Token] = field(default_factory=dict)
    arrivals: Counter[Operation] = field(default_factory=Counter)
    merged: set[Operation] = field(default_factory=set)
    loops: dict[str, _Iteration] = field(default_factory=dict)
    """The first iteration of each inner frame that still waits for an Enter."""
    following: _Iteration | None = None


@coroutine_planner(ops.GRAPH)
def _graph(planner: Planner, op: Operation) -> Starter:
    graph = _Graph(op, planner)
    return lambda registers: _Run(graph, registers).finish()


class _Graph:
    """The edges of a graph, and the steps of its islands."""

    def __init__(self, graph: Operation, planner: Planner) -> None:
        slot = planner.slot
        self.fetch = graph.body.terminator
        nodes = [node for node in graph.body.without_terminator if node.name != ops.SOURCE]
        self.islands = {n: planner.body(n.body, n.results) for n in nodes if n.name == ops.ISLAND}
        self.waiting = set(filter(calls.may_wait, self.islands if calls.may_wait(graph) else ()))
        """These run as tasks, each on a copy of the registers."""
        self.enters = Counter(n.attributes["frame_name"] for n in nodes if n.name == ops.ENTER)
        self.edges: dict[Operation, list[Value]] = {}
        self.users: dict[Value, list[Operation]] = defaultdict(list)
        self.slots = {each: slot(each) for each in self.fetch.operands}
        for node in nodes:
            inputs = [v for v in dict.fromkeys(ops.node_inputs(node)) if v.type is not ops.token]
            self.slots.update((each, slot(each)) for each in inputs)
            self.edges[node] = [each for each in inputs if each.block is graph.body]
            for each in self.edges[node]:
                self.users[each].append(node)


class _Run:
    """The state of one run of a dataflow graph."""

    def __init__(self, graph: _Graph, registers: list[Any]) -> None:
        self._graph = graph
        self._registers = registers
        self._root = _Iteration(_Frame(None, 0))
        self._ready: deque[tuple[Operation, _Iteration]] = deque()
        self._open_frames: list[_Frame] = []
        for node in graph.edges:
            self._consider(node, self._root)

    def finish(self) -> Results:
        graph, tasks = self._graph, TaskGroup()
        while self._ready or tasks.pending or self._close_a_frame():
            if self._ready:
                node, at = self._ready.popleft()
                is_live = all(at.tokens.get(each) is not None for each in graph.edges[node])
                if not is_live or (island := graph.islands.get(node)) is None:
                    self._fire(node, at, is_live)
                elif node in graph.waiting:
                    tasks.start((node, at), island(self._inputs(node, at).copy(), ()))
                else:
                    results = yield from island(self._inputs(node, at), ())
                    self._send_all(node, [*results, _DONE], at)
            elif tasks.pending:
                (node, at), results = yield from tasks.next_finished()
                self._send_all(node, [*results, _DONE], at)
        return self._fetched()

    def _fetched(self) -> list[Array]:
        results = []
        for value in ops.data_inputs(self._graph.fetch):
            if (token := self._token(value, self._root)) is None:
                assert value.op is not None
                node = ops.wrapped_op(value.op) or value.op
                raise node.error("is fetched, but lies on a path that was not taken")
            results.append(token)
        return results

    def _token(self, value: Value, at: _Iteration) -> Token:
        if value.block is self._graph.fetch.block:
            return at.tokens.get(value)
        captured: Array = self._registers[self._graph.slots[value]]
        return captured

    def _send(self, value: Value, token: Token, at: _Iteration) -> None:
        at.tokens[value] = token
        for user in self._graph.users.get(value, ()):
            at.arrivals[user] += 1
            self._consider(user, at)

    def _send_all(self, node: Operation, tokens: Sequence[Token], at: _Iteration) -> None:
        for value, token in zip(node.results, tokens, strict=True):
            self._send(value, token, at)

    def _consider(self, node: Operation, at: _Iteration) -> None:
        if node.name != ops.MERGE:
            if at.arrivals[node] == len(self._graph.edges[node]):
                self._ready.append((node, at))
        elif node not in at.merged and self._can_merge(node, at):
            at.merged.add(node)
            self._ready.append((node, at))

    def _can_merge(self, node: Operation, at: _Iteration) -> bool:
        if not all(each in at.tokens for each in ops.control_inputs(node)):
            return False
        inputs = ops.data_inputs(node)
        if any(self._token(each, at) is not None for each in inputs):
            return True
        # No token comes round the back edge of a loop that was entered dead.
        awaited = [each for each in inputs if each not in at.tokens]
        return len(awaited) < len(inputs) and all(each.defined_by(ops.SOURCE) for each in awaited)

    def _fire(self, node: Operation, at: _Iteration, is_live: bool) -> None:
        tokens: list[Token] = [None] * len(node.results)
        if node.name == ops.SINK:
            if is_live:
                self._iterate(node, at)
            return
        if node.name == ops.MERGE:
            tokens = self._merge(node, at)
        elif is_live or node.name == ops.CONTROL_TRIGGER:
            tokens = [*self._compute(node, at), _DONE]
        if node.name == ops.ENTER:
            self._enter(node, tokens, at)
        elif node.name == ops.EXIT:
            if at.frame.parent is None:
                raise node.error("is in no loop")
            if is_live and not at.frame.exits.get(node):
                self._send_all(node, tokens, at.frame.parent)
            at.frame.exits[node] = is_live or at.frame.exits.get(node, False)
        else:
            self._send_all(node, tokens, at)

    def _passed(self, value: Value, to: Value, at: _Iteration) -> Token:
        token = self._token(value, at)
        reads = is_reference(value.type) and not is_reference(to.type)
        return dereferenced(token) if token is not None and reads else token

    def _merge(self, node: Operation, at: _Iteration) -> list[Token]:
        for number, value in enumerate(ops.data_inputs(node)):
            if (token := self._passed(value, node.results[0], at)) is not None:
                return [token, np.array(number, np.int32), _DONE]
        return [None] * len(node.results)

    def _inputs(self, island: Operation, at: _Iteration) -> list[Any]:
        """The registers, with what the island reads in this iteration."""
        for value in self._graph.edges[island]:
            self._registers[self._graph.slots[value]] = at.tokens[value]
        return self._registers

    def _compute(self, node: Operation, at: _Iteration) -> Sequence[Token]:
        if node.name == ops.CONTROL_TRIGGER:
            return []
        data = self._passed(node.operands[0], node.results[0], at)
        if node.name not in (ops.SWITCH, ops.SWITCH_N):
            return [data]
        selector, count = self._token(node.operands[1], at), len(node.results) - 1
        assert selector is not None
        if (selector := dereferenced(selector)).ndim:
            raise node.error(f"needs a scalar to choose by, not the shape {list(selector.shape)}")
        chosen = int(selector) if 0 <= int(selector) < count else count - 1
        return [data if number == chosen else None for number in range(count)]

    def _enter(self, node: Operation, tokens: Sequence[Token], at: _Iteration) -> None:
        name = node.attributes["frame_name"]
        if name not in at.loops:
            self._open_frames.append(_Frame(at, self._graph.enters[name]))
            at.loops[name] = self._begin(self._open_frames[-1])
        first = at.loops[name]
        frame, is_invariant = first.frame, node.attributes.get("is_constant")
        if is_invariant:
            frame.invariants.update(zip(node.results, tokens, strict=True))
        for iteration in frame.early_iterations if is_invariant else [first]:
            self._send_all(node, tokens, iteration)
        frame.awaited_enters -= 1
        if not frame.awaited_enters:
            frame.early_iterations.clear()
            del at.loops[name]

    def _begin(self, frame: _Frame) -> _Iteration:
        iteration = _Iteration(frame)
        if frame.awaited_enters:
            frame.early_iterations.append(iteration)
        for value, token in frame.invariants.items():
            self._send(value, token, iteration)
        return iteration

    def _iterate(self, sink: Operation, at: _Iteration) -> None:
        source = sink.operands[0].op
        assert source is not None
        if at.frame.parent is None:
            raise sink.error("is in no loop")
        at.following = at.following or self._begin(at.frame)
        token = self._passed(sink.operands[1], source.results[0], at)
        self._send_all(source, [token, _DONE, _DONE], at.following)

    def _close_a_frame(self) -> bool:
        """When nothing else can run, an Exit that was never live will not be."""
        for frame in reversed(self._open_frames):
            if not frame.awaited_enters and frame.parent is not None:
                self._open_frames.remove(frame)
                for node in (node for node, was_live in frame.exits.items() if not was_live):
                    self._send_all(node, [None] * len(node.results), frame.parent)
                return True
        return False
