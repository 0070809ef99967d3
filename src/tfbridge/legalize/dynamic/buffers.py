"""The buffers of tensor lists whose sizes are open.

A list seldom states its batch size, but StableHLO needs it before the loop that fills the list.
So the first item is also worked out ahead of the loop, for its shape alone. Refinement drops that.
"""

from collections.abc import Sequence

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.stablehlo.builder import HloBuilder
from tfbridge.dialects.tf.building import concatenate
from tfbridge.dialects.tfbridge import BUFFER, FIT_BUFFER
from tfbridge.ir import Builder, Operation, Value, while_blocks
from tfbridge.ir.dominance import earliest
from tfbridge.ir.region_flow import carriers
from tfbridge.legalize.dynamic import dynamic_lowering, sizes
from tfbridge.passes.state.containers import buffers


def allocate_buffers(function: Operation) -> None:
    """Each becomes a tensor of zeros."""
    for op in function.walk(BUFFER):
        count, *stated = op.operands
        type, first = op.result.type, _first_write(op.result)
        capacity, *item = buffers.sizes(type)
        if capacity is None and tf.constant_ints(count) == [-1]:
            raise op.error("is for a list whose length depends on the data")
        b = Builder.before(op)
        if None not in item:
            item_shape = buffers.vector(b, *(size or 0 for size in item))
        elif first and (anchor := _first_use(op)) and (rows := _ahead_of(anchor, first)):
            b = Builder.before(anchor)
            item_shape = buffers.measured(b, rows, slice(1, None))
        elif stated and min(tf.constant_ints(stated[0]) or [0]) >= 0 and not first:
            item_shape = tf.build(b, "Cast", stated[0], DstT=buffers.SIZE.element)
        else:
            raise op.error(
                "is for a list whose elements have sizes that nothing shows before it is made",
                "give the function static shapes, or export it with `compile`",
            )
        length = tf.reshape(b, count, [1]) if capacity is None else buffers.vector(b, capacity)
        zero = tf.constant(b, np.zeros((), type.dtype))
        op.replace([b.value("tf.BroadcastTo", [zero, concatenate(b, [length, item_shape])], type)])


def _first_write(buffer: Value) -> Value | None:
    """The rows that it is first to hold."""
    pending = [buffer]
    for value in pending:
        for user, number in value.uses:
            if user.name == FIT_BUFFER and number == 0:
                return user.operands[1]
            pending += user.results if user.name == "tf.Identity" else carriers(user, number)[1:]
    return None


def _first_use(buffer: Operation) -> Operation | None:
    """The first op of its block that uses it, or holds one that does."""
    users = [each for user in buffer.users if (each := buffer.block.ancestor_of(user))]
    return earliest(users) if users else None


def _ahead_of(anchor: Operation, wanted: Value) -> Value | None:
    """Copies what gives `wanted` to before `anchor`, as in the first iteration of each loop."""
    ops = anchor.block.ops
    later = [each for op in ops[ops.index(anchor) :] for each in (op, *op.walk())]
    unavailable, needed, pending = set(later), set[Operation](), [wanted]
    initial: dict[Value, Value] = {}
    for value in pending:
        source = value.op or value.block.parent_op
        if source is not None and source.name == BUFFER:
            return None
        if source not in unavailable or source in needed or value in initial:
            continue
        if value.op is None and while_blocks(source):
            initial[value] = source.operands[value.index]
            pending.append(initial[value])
        elif source.spec.pure and not source.regions:
            needed.add(source)
            pending += source.operands
        else:
            return None
    b, copies = Builder.before(anchor), dict[Value, Value]()

    def copy_of(value: Value) -> Value:
        while value in initial:
            value = initial[value]
        return copies.get(value, value)

    for each in filter(needed.__contains__, later):
        copy = b.clone(each, {operand: copy_of(operand) for operand in each.operands})
        copies.update(zip(each.results, copy.results, strict=True))
    return copy_of(wanted)


@dynamic_lowering(FIT_BUFFER)
def _fit(b: HloBuilder, op: Operation, buffer: Value, rows: Value) -> Sequence[Value]:
    for held, given in list(zip(*(sizes.shape_of(b, x) for x in (buffer, rows)), strict=True))[1:]:
        if held != given:
            holds = b.compare("EQ", sizes.as_value(b, held), given)
            message = "a list whose elements have a size of {0} is given one with {1}"
            sizes.assert_shapes(b, holds, message, held, given)
    return [buffer]
