"""What an op takes from outside itself, the ops in its regions included."""

from collections.abc import Sequence

from tfbridge.ir import Operation, Value
from tfbridge.ir.ordering import topological_order


def inputs_of(op: Operation) -> list[Value]:
    """Its operands, and then what its regions capture."""
    return [*op.operands, *(value for region in op.regions for value in region.captured_values())]


def producers_beside(op: Operation) -> list[Operation]:
    """The ops of its own block whose results it uses. May hold repeats."""
    producers = (value.op for value in op.nested_operands())
    return [each for each in producers if each is not None and each.parent is op.parent]


def sort_by_uses(ops: Sequence[Operation], end: Operation | None) -> list[Operation]:
    """Moves the ops of a block to before `end`, each after those that it uses.

    Returns those that lie on or after a cycle, and so have no such place.
    """
    order = dict.fromkeys(topological_order({op: producers_beside(op) for op in ops}))
    for op in order:
        op.block.insert(op, end)
    return [op for op in ops if op not in order]
