"""The dialect's types and ops, and how to read them.

The ops directly in a graph are its nodes. A node takes its control inputs after its data, and
its last result is its own control; only `fetch` and `NextIteration.Sink` have no results.
"""

from dataclasses import dataclass

from tfbridge.ir import Dialect, Operation, Type, Value, result_names, type_parser

GRAPH, FETCH = "tf_executor.graph", "tf_executor.fetch"
ISLAND, YIELD = "tf_executor.island", "tf_executor.yield"
SWITCH, SWITCH_N, MERGE = "tf_executor.Switch", "tf_executor._SwitchN", "tf_executor.Merge"
ENTER, EXIT, LOOP_COND = "tf_executor.Enter", "tf_executor.Exit", "tf_executor.LoopCond"
SOURCE, SINK = "tf_executor.NextIteration.Source", "tf_executor.NextIteration.Sink"
CONTROL_TRIGGER = "tf_executor.ControlTrigger"


@dataclass(frozen=True, eq=False, repr=False)
class EdgeType(Type):
    """The type of an edge that carries no data."""

    name: str

    def spell(self) -> str:
        return f"!tf_executor.{self.name}"


control = EdgeType("control")
token = EdgeType("token")
"""Ties a `NextIteration.Source` to its sink, so that a loop needs no cycle of values."""

type_parser("tf_executor.control")(lambda _: control)
type_parser("tf_executor.token")(lambda _: token)

dialect = Dialect("tf_executor")
dialect.declare("graph", operands=0, regions=1, single_block=True)
dialect.declare("fetch", results=0, terminator=True, pure=True, parents=(GRAPH,))
dialect.declare("island", regions=1, single_block=True, holds_constants=True, parents=(GRAPH,))
dialect.declare("yield", results=0, terminator=True, pure=True, parents=(ISLAND,))
dialect.declare("Switch", "Merge", results=3, parents=(GRAPH,))
dialect.declare("_SwitchN", properties="num_outs", parents=(GRAPH,))
dialect.declare(
    "Enter", results=2, properties="frame_name is_constant parallel_iterations", parents=(GRAPH,)
)
dialect.declare("Exit", "LoopCond", results=2, parents=(GRAPH,))
dialect.declare("NextIteration.Source", operands=0, results=3, parents=(GRAPH,))
dialect.declare("NextIteration.Sink", results=0, parents=(GRAPH,))
dialect.declare("ControlTrigger", results=1, parents=(GRAPH,))

_RESULT_NAMES = {
    SWITCH: ("falseOutput", "trueOutput", "control"),
    MERGE: ("output", "value_index", "control"),
    SOURCE: ("output", "token", "control"),
    ENTER: ("output", "control"),
    EXIT: ("output", "control"),
    LOOP_COND: ("output", "control"),
}


@result_names(*_RESULT_NAMES)
def _name_fixed_results(op: Operation) -> dict[int, str]:
    return dict(enumerate(_RESULT_NAMES[op.name][: len(op.results)]))


@result_names(ISLAND, SWITCH_N)
def _name_outputs(op: Operation) -> dict[int, str]:
    return {0: "outputs"} | {len(op.results) - 1: "control"}


def data_inputs(node: Operation) -> list[Value]:
    return [value for value in node.operands if value.type is not control]


def control_inputs(node: Operation) -> list[Value]:
    return [value for value in node.operands if value.type is control]


def node_inputs(node: Operation) -> list[Value]:
    """Its operands, and for an island what the ops inside take from outside. May hold repeats."""
    if not node.regions:
        return list(node.operands)
    inputs, body = list(node.operands), node.body
    for op in body:
        if op.regions:
            return [*node.operands, *node.regions[0].captured_values()]
        inputs += [
            value for value in op.operands if value.op is None or value.op.parent is not body
        ]
    return inputs


def wrapped_op(island: Operation) -> Operation | None:
    """The op of an island that holds one op and yields just its results; otherwise None."""
    return island.body.sole_op if island.name == ISLAND else None


def sink_of(source: Operation) -> Operation:
    """The `NextIteration.Sink` that feeds a `NextIteration.Source`."""
    return source.results[1].users[0]


def graph_of(function: Operation) -> Operation | None:
    """The graph of a function whose body is one graph and a return; otherwise None."""
    blocks = function.regions[0].blocks
    first = blocks[0].first if len(blocks) == 1 else None
    return first if first and first.name == GRAPH and first.next is blocks[0].last else None
