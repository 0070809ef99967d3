"""Splitting and merging islands, for the passes that do either."""

from collections.abc import Collection

from tfbridge.dialects import tf_executor
from tfbridge.ir import Builder, Operation, Value

PIVOT = "_pivot"
"""Marks an island that only stands for one output of a node, as the source of control edges."""


def only_graph(function: Operation) -> Operation:
    if graph := tf_executor.graph_of(function):
        return graph
    raise function.error(
        "must hold one graph and nothing else", "run tf-functional-to-executor-conversion first"
    )


def split_island(island: Operation) -> None:
    """Each new island has all the control edges of the old one, and there are none among them."""
    ops = island.body.without_terminator
    if not ops:
        fill_empty_island(island)
    elif tf_executor.wrapped_op(island) is None:
        b = Builder.before(island)
        controls = [tf_executor.wrap(b, op, island.operands).results[-1] for op in ops]
        old = island.results[-1]
        for user in old.users:
            user.set_operands([value for value in user.operands if value is not old] + controls)
        island.replace([*island.body.terminator.operands, old])


def fill_empty_island(island: Operation) -> None:
    """Gives it the op that does nothing but forward what it yields."""
    end = island.body.terminator
    name = {0: "tf.NoOp", 1: "tf.Identity"}.get(len(end.operands), "tf.IdentityN")
    b = Builder(island.body, end, island.location)
    end.set_operands(b.create(name, end.operands, end.operand_types).results)


def merge_islands(islands: Collection[Operation], place: Operation) -> Operation:
    """Replaces islands, given in order, by one ahead of `place`. It yields what others use."""
    members = set(islands)
    controls = {v: None for island in islands for v in island.operands if v.op not in members}
    b = Builder.before(place)
    merged = tf_executor.build_island(b, (), (), controls)
    end, control = merged.body.terminator, merged.results[0]
    inner = {op for island in islands for op in island.walk()}
    outputs: list[Value] = []
    for island in islands:
        island.set_operands(())
    for island in islands:
        yielded = Builder.before(end).inline_block(island.body)
        for output, value in zip(island.results, yielded, strict=False):
            output.replace_uses(value, inner.__contains__)
            if output.use_count:
                outputs.append(Value(output.type))
                end.append_operand(value)
                output.replace_uses(outputs[-1])
        island.results[-1].replace_uses(control)
        island.erase()
    merged.set_results([*outputs, control])
    return merged
