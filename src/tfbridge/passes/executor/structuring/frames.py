"""Finding the frames of a graph: the nodes that lie between a loop's Enters and its Exits."""

from __future__ import annotations

from dataclasses import dataclass, field

from tfbridge.dialects import tf_executor
from tfbridge.dialects.tf_executor import ENTER, EXIT, SOURCE
from tfbridge.ir import Operation


@dataclass(eq=False)
class Frame:
    """The nodes of one TF1 loop, or of the graph outside all loops."""

    name: str
    parent: Frame | None
    nodes: list[Operation] = field(default_factory=list)
    """With its own Enters and Exits, and without the nodes of inner frames or any Source."""

    def __str__(self) -> str:
        return f"the loop '{self.name}'" if self.parent else "the top level"


def find_frames(graph: Operation) -> tuple[Frame, list[Frame]]:
    """The top level, and the loops with each ahead of the one that holds it."""
    top = Frame("", None)
    loops: dict[tuple[Frame, str], Frame] = {}
    of_outputs: dict[Operation | None, Frame] = {}
    for node in graph.body:
        if node.name == SOURCE or (node.name == tf_executor.CONTROL_TRIGGER and not node.operands):
            continue
        inputs = tf_executor.node_inputs(node)
        frame, *others = {of_outputs[v.op]: None for v in inputs if v.op in of_outputs} or [top]
        if others:
            raise node.error(f"takes inputs from both {frame} and {others[0]}")
        if node.name == ENTER:
            name = node.attributes["frame_name"]
            frame = loops.setdefault((frame, name), Frame(name, frame))
        if node.name == tf_executor.FETCH:
            if frame is not top:
                raise node.error(f"takes a value from inside {frame}", "fetch an Exit instead")
            continue
        frame.nodes.append(node)
        outer = frame.parent if node.name == EXIT else frame
        if outer is None:
            raise node.error("leaves a loop, but no Enter leads to it")
        of_outputs[node] = outer
    for source in graph.body:
        if source.name == SOURCE:
            _check_back_edge(source, of_outputs, top)
    return top, list(reversed(loops.values()))


def _check_back_edge(source: Operation, frames: dict[Operation | None, Frame], top: Frame) -> None:
    sink = tf_executor.sink_of(source)
    if frames[sink] is top:
        raise sink.error("starts a next iteration, but no Enter leads to it")
    for user in source.users:
        is_merge = user.name == tf_executor.MERGE and frames[user] is frames[sink]
        if source.results[-1].use_count or not (user is sink or is_merge):
            raise source.error(f"may feed only the data of a Merge of {frames[sink]}")
