"""Turning one frame into a `tf.WhileRegion`.

A frame has three parts. Its header runs before every test of the LoopCond, its body runs after a
test that succeeds, and its epilogue, which is mostly empty, after the one that fails.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tfbridge.dialects import tf, tf_executor
from tfbridge.dialects.tf.calls import YIELD, new_loop
from tfbridge.dialects.tf_executor import ENTER, EXIT, LOOP_COND, MERGE, SINK, SOURCE
from tfbridge.ir import (
    UNIT,
    Block,
    Builder,
    Operation,
    TensorType,
    Value,
    erase_dead_ops,
    i1,
    is_effect_free,
    is_removable,
)
from tfbridge.passes.executor.structuring.branches import Emitter, convert, holds_no_effects
from tfbridge.passes.executor.structuring.frames import Frame
from tfbridge.passes.executor.structuring.guards import Guards

_CONTINUES, _ENDS = 1, 0


@dataclass
class _Variable:
    """A loop-carried value: its Merge, and the nodes that feed that."""

    merge: Operation
    enter: Operation
    source: Operation


@dataclass
class _Parts:
    """The code of a loop, divided by when it runs."""

    header: Block
    """From the variables to the predicate, then whatever else the other parts need of it."""
    body: Block
    """From the variables and those extras to the next variables."""
    epilogue: Block
    """From the same to the exits."""


def collapse_loop(frame: Frame, graph: Operation, settled: Mapping[Operation, int]) -> Operation:
    """An island that takes over the uses of the frame's Exits.

    It lists the data of the Enters among its operands, so that it inherits their guards.
    """
    enters, exits = _named(frame, ENTER), _named(frame, EXIT)
    loop_cond = _loop_cond(frame)
    code = Block()
    b = Builder.at_end(code, loop_cond.location)
    start, parts = _split(b, frame, loop_cond, settled)
    state = _build_loop(b, start, parts, enters[0].attributes.get("parallel_iterations", 10))
    outputs = b.inline_block(parts.epilogue, state)
    inputs = [value for enter in enters for value in enter.operands]
    b = Builder(graph.body, graph.body.terminator, loop_cond.location)
    island = tf_executor.build_island(b, code.ops, outputs, inputs)
    for exit, output in zip(exits, island.results, strict=False):
        exit.replace_uses([output, island.results[-1]])
    return island


def _named(frame: Frame, name: str) -> list[Operation]:
    return [node for node in frame.nodes if node.name == name]


def _loop_cond(frame: Frame) -> Operation:
    found = _named(frame, LOOP_COND)
    if len(found) != 1:
        culprit = (found or frame.nodes)[-1 if found else 0]
        raise culprit.error(f"is in {frame}, which needs one LoopCond but has {len(found)}")
    return found[0]


def _variables(frame: Frame) -> list[_Variable]:
    found = []
    for merge in _named(frame, MERGE):
        inputs = {v.op.name: v.op for v in tf_executor.data_inputs(merge) if v.op}
        if SOURCE in inputs:
            if ENTER not in inputs or len(tf_executor.data_inputs(merge)) != 2:
                raise merge.error(
                    "starts an iteration, so it takes one Enter and one NextIteration"
                )
            if not all(value.defined_by(ENTER) for value in tf_executor.control_inputs(merge)):
                raise merge.error("starts an iteration, so it can wait for nothing but an Enter")
            found.append(_Variable(merge, inputs[ENTER], inputs[SOURCE]))
    merges = {variable.merge for variable in found}
    for enter in _named(frame, ENTER):
        if not enter.attributes.get("is_constant") and not merges.issuperset(enter.users):
            raise enter.error(
                "reaches the first iteration only, so it may feed just a loop's Merge"
            )
    return found


def _split(
    b: Builder, frame: Frame, loop_cond: Operation, settled: Mapping[Operation, int]
) -> tuple[list[Value], _Parts]:
    """The first values of the variables, which this builds with `b`, and the frame's code."""
    variables = _variables(frame)
    merges = {variable.merge for variable in variables}
    edges = (ENTER, EXIT, SINK)
    nodes = [node for node in frame.nodes if node.name not in edges and node not in merges]
    emitter = Emitter(Guards(nodes, settled))
    for enter in _named(frame, ENTER):
        emitter.values[enter.results[0]] = convert(b, enter.operands[0], enter.results[0].type)
    carried = [
        (variable, output)
        for variable in variables
        for output in variable.merge.results[:2]
        if output.index == 0 or output.use_count
    ]
    parts = _Parts(Block(output.type for _, output in carried), Block(), Block())
    emitter.values.update(zip((v for _, v in carried), parts.header.arguments, strict=True))
    predicate = loop_cond.results[0]
    _emit_parts(emitter, parts, predicate)

    def incoming(b: Builder, output: Value, edge: Operation, data: Value) -> Value:
        assert output.op is not None
        if output.index:
            data = tf.constant(b, output.op.operands.index(edge.results[0]))
        return convert(b, data, output.type)

    def taken_by(node: Operation, number: int, outcome: int) -> Value:
        for value in node.operands:
            emitter.require(node, value, {predicate: outcome})
        return emitter.look_up(node.operands[number])

    start = [
        incoming(b, v, each.enter, emitter.values[each.enter.results[0]]) for each, v in carried
    ]
    inner = Builder.at_end(parts.body, b.location)
    following = [
        incoming(inner, v, each.source, taken_by(tf_executor.sink_of(each.source), 1, _CONTINUES))
        for each, v in carried
    ]
    inner.create(YIELD, following)
    inner = Builder.at_end(parts.epilogue, b.location)
    exits = _named(frame, EXIT)
    inner.create(YIELD, [convert(inner, taken_by(e, 0, _ENDS), e.results[0].type) for e in exits])
    inner = Builder.at_end(parts.header, b.location)
    emitter.require(loop_cond, loop_cond.operands[0], {})
    test = convert(inner, emitter.look_up(loop_cond.operands[0]), TensorType((), i1))
    emitter.finish()
    inner.create(YIELD, [test, *_pass_header_values(parts)])
    return start, parts


def _emit_parts(emitter: Emitter, parts: _Parts, predicate: Value) -> None:
    guards = emitter.guards
    outcomes = {n: guard.get(predicate) for n, guard in guards.of_node.items() if guard is not None}
    for node, outcome in outcomes.items():
        if any(outcomes.get(each) not in (None, outcome) for each in guards.predecessors[node]):
            raise node.error("joins an iteration of its loop with what follows the last one")
    for block, outcome in ((parts.header, None), (parts.body, _CONTINUES), (parts.epilogue, _ENDS)):
        nodes = [node for node, its_outcome in outcomes.items() if its_outcome == outcome]
        emitter.emit_all(block, nodes, {} if outcome is None else {predicate: outcome})


def _pass_header_values(parts: _Parts) -> list[Value]:
    """Gives the body and the epilogue arguments for what they use of the header."""
    later = (parts.body, parts.epilogue)
    used = {value: None for block in later for op in block.walk() for value in op.operands}
    extras = [value for value in used if value.op and value.op.parent is parts.header]
    for block in later:
        passed = {v: block.add_argument(v.type) for v in (*parts.header.arguments, *extras)}
        for op in block.walk():
            op.remap_operands(passed)
    return extras


def _build_loop(b: Builder, start: list[Value], parts: _Parts, parallel: int) -> list[Value]:
    """Returns the arguments of the epilogue."""
    header = parts.header
    has_extras = len(header.terminator.operands) > 1
    repeatable = all(map(is_effect_free if has_extras else is_removable, header.without_terminator))
    build = _build_plain_loop if repeatable else _build_rotated_loop
    loop, state = build(b, start, parts)
    for op in reversed(header.ops):
        op.erase()
    erase_dead_ops(loop)
    loop.attributes = {
        "is_stateless": holds_no_effects(loop),
        "parallel_iterations": parallel,
        "shape_invariant": UNIT,
    }
    return state


def _build_plain_loop(
    b: Builder, start: list[Value], parts: _Parts
) -> tuple[Operation, list[Value]]:
    """The header is the loop's condition, and is computed again where its values are needed."""

    def with_extras(b: Builder, variables: Sequence[Value]) -> list[Value]:
        if len(parts.header.terminator.operands) == 1:
            return list(variables)
        return [*variables, *b.clone_block(parts.header, variables)[1:]]

    loop, test, body = new_loop(b, start, {})
    test.create(YIELD, test.clone_block(parts.header, test.block.arguments)[:1])
    body.create(YIELD, body.inline_block(parts.body, with_extras(body, body.block.arguments)))
    return loop, with_extras(b, loop.results)


def _build_rotated_loop(
    b: Builder, start: list[Value], parts: _Parts
) -> tuple[Operation, list[Value]]:
    """The header runs ahead of the loop and after each body, and its values are carried."""

    def with_header(b: Builder, variables: Sequence[Value]) -> list[Value]:
        predicate, *extras = b.clone_block(parts.header, variables)
        return [*variables, *extras, predicate]

    loop, test, body = new_loop(b, with_header(b, start), {})
    test.create(YIELD, test.block.arguments[-1:])
    body.create(YIELD, with_header(body, body.inline_block(parts.body, body.block.arguments[:-1])))
    return loop, list(loop.results[:-1])
