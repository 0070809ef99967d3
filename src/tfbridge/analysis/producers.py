"""What an op takes from outside itself, the ops in its regions included."""

from tfbridge.ir import Operation, Value


def inputs_of(op: Operation) -> list[Value]:
    """Its operands, and then what its regions capture."""
    return [*op.operands, *(value for region in op.regions for value in region.captured_values())]


def producers_beside(op: Operation) -> list[Operation]:
    """The ops of its own block whose results it uses. May hold repeats."""
    producers = (value.op for value in op.nested_operands())
    return [each for each in producers if each is not None and each.parent is op.parent]
