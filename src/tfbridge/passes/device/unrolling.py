"""What replicate and parallel_execute share: both become islands that run side by side."""

from collections.abc import Iterator, Sequence

from tfbridge.analysis.side_effects import PARALLEL_IDS
from tfbridge.dialects import tf_executor
from tfbridge.ir import Block, Builder, Operation, Value
from tfbridge.passes.executor.islands import split_island


def wrapped_ops(function: Operation, name: str) -> Iterator[Operation]:
    """The ops of this name that have an island to themselves."""
    for op in function.walk(name):
        if op.parent_op is not None and tf_executor.wrapped_op(op.parent_op) is op:
            yield op


def branch_island(op: Operation, branch: Block) -> Operation:
    """Moves the ops of `branch` to a new island, which starts when the island of `op` would."""
    old, end = op.block.parent_op, branch.terminator
    assert old is not None
    ops = branch.without_terminator
    island = tf_executor.build_island(Builder.before(old), ops, end.operands, old.operands)
    island.body.terminator.location = end.location
    end.erase()
    return island


def replace_by_branches(
    op: Operation, branches: Sequence[Operation], outputs: Sequence[Value], group: str | None
) -> None:
    """Erases the island of `op`. With a `group`, each op gets its own island and its branch's id.

    Without one, control edges alone keep the branches alive.
    """
    old = op.block.parent_op
    assert old is not None
    control = old.results[-1]
    if control.use_count:
        controls = [branch.results[-1] for branch in branches]
        control = tf_executor.build_island(Builder.before(old), (), (), controls).results[0]
    old.replace([*outputs, control])
    outer = [op.attributes[PARALLEL_IDS]] if PARALLEL_IDS in op.attributes else []
    for number, branch in enumerate(branches):
        if group is None and not branch.is_used:
            branch.block.terminator.append_operand(branch.results[-1])
        elif group is not None:
            for each in branch.body:
                each.attributes[PARALLEL_IDS] = ",".join([*map(str, outer), f"{group}:{number}"])
            if branch.body.without_terminator:
                split_island(branch)
