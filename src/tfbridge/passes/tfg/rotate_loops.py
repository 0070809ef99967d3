"""Loop rotation, for a WhileRegion that no pair of functions could stand for."""

from collections.abc import Sequence

from tfbridge.dialects import tfg
from tfbridge.dialects.tfg.ops import SEGMENTS
from tfbridge.ir import Block, DenseArray, Operation, Region, Value, i32, module_pass


@module_pass("tfbridge-rotate-tfg-loops")
def rotate_tfg_loops(module: Operation) -> None:
    """Moves a condition that hands new values to the body ahead of the loop and after the body.

    The loop then carries the answer, and `tfg-region-to-functional` can outline it.
    """
    for op in module.walk(*tfg.WHILE.names("Region"), post_order=True):
        if tfg.data(op.body.terminator.operands[1:]) != tfg.data(op.body.arguments):
            _rotate(op)


def _rotate(op: Operation) -> None:
    (test, body), location = op.regions, op.location
    first = _copy(test, op.operands, op.block, op)
    types = [each.type for each in tfg.data(first)]
    condition, iteration = (tfg.loop_block(types, location) for _ in range(2))
    carried = tfg.data(condition.arguments)
    condition.append(tfg.new_op(tfg.CONDITION, [carried[0], *carried], location=location))
    following = _copy(test, _copy(body, tfg.data(iteration.arguments)[1:], iteration), iteration)
    iteration.append(tfg.new_op(tfg.YIELD, following, location=location))
    spent = (*tfg.WHILE.preserved, SEGMENTS)
    attributes = {key: value for key, value in op.attributes.items() if key not in spent}
    regions = [Region(condition), Region(iteration)]
    loop = tfg.new_op(op.name, first, types, attributes, regions, location)
    op.replace(op.block.insert(loop, op).results[1:])


def _copy(
    region: Region, given: Sequence[Value], block: Block, before: Operation | None = None
) -> list[Value]:
    """Its nodes run on the data in `given`, after its controls. Returns what the region yields."""
    copy, awaited = region.clone().entry, tfg.controls(given)
    pairs = zip(tfg.data(copy.arguments), tfg.controls(copy.arguments), strict=True)
    ready = block.insert(tfg.new_op("tfg.NoOp", awaited, location=copy.terminator.location), before)
    for (argument, token), value in zip(pairs, tfg.data(given), strict=True):
        argument.replace_uses(value)
        token.replace_uses(tfg.control_of(value) or ready.result)
    for node in copy.without_terminator:
        node.append_operand(ready.result)
        if sizes := node.attributes.get(SEGMENTS):
            node.attributes[SEGMENTS] = DenseArray([*sizes[:-1], sizes[-1] + 1], i32)
        block.insert(node, before)
    yielded = [*copy.terminator.operands, ready.result]
    copy.terminator.erase()
    return yielded
