"""The layout that the microkernels take, for graphs that were written for a GPU."""

from collections.abc import Sequence

from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.evaluation import constant_axes, constant_paddings
from tfbridge.ir import Builder, Operation, Value, erase_dead_ops, function_pass
from tfbridge.passes.cpu.convolutions import CHANNELS_LAST
from tfbridge.passes.optimize.layout import formats

_IMAGE_OPERANDS = {
    **dict.fromkeys(traits.CONVOLUTION | traits.POOL | traits.BATCH_NORM, 0),
    **dict.fromkeys(traits.TRANSPOSED_CONVOLUTION, 2),
}
_CHANNELS_FIRST = {4: "NCHW", 5: "NCDHW"}


@function_pass("tfbridge-move-channels-last")
def move_channels_last(function: Operation) -> None:
    """Runs convolutions, pools and batch norm with their channels last, whatever the graph has.

    The transposes that this takes move on past elementwise ops, padding, reductions and
    concatenation, until they meet their inverses.
    """
    sensitive = {op for op in function.walk(*_IMAGE_OPERANDS) if _has_channels_first(op)}
    if not sensitive:
        return
    fixed, moved = FixedValues(function), dict[Value, Value]()
    for op in [op for op in function.walk() if op.results and op.results[0] not in fixed]:
        if op in sensitive:
            _switch(op, moved)
        elif any(each in moved for each in op.operands):
            _follow(op, moved)
    erase_dead_ops(function)


def _has_channels_first(op: Operation) -> bool:
    rank = op.operands[_IMAGE_OPERANDS[op.name]].type.rank or 0
    if tf.attribute(op, "data_format") != _CHANNELS_FIRST.get(rank):
        return False
    sizes = op.operands[0].type.shape if op.name in traits.TRANSPOSED_CONVOLUTION else (rank,)
    are_whole = all(len(each) % rank == 0 for each in formats.per_axis_attributes(op).values())
    return are_whole and sizes == (rank,) and op.results[0].type.rank == rank


def _order(rank: int) -> list[int]:
    return [0, *range(2, rank), 1]


def _last(b: Builder, x: Value, rank: int, moved: dict[Value, Value]) -> Value:
    """With its channels last. It may have fewer dimensions, and broadcast."""
    if x in moved and x.type.rank == rank:
        return moved[x]
    if x.type.rank == 0:
        return x
    for _ in range(rank - (x.type.rank or 0)):
        x = tf.build(b, "ExpandDims", x, tf.constant(b, 0))
    return tf.transpose(b, x, _order(rank))


def _restore(op: Operation, moved: dict[Value, Value]) -> None:
    """Its first result now has its channels last. The old one is a transpose, if it is needed."""
    result, b = op.results[0], Builder.after(op)
    back, user = formats.inverse(_order(result.type.rank or 0)), result.uses[:1]
    formats.forget_shapes(op)
    formats.transpose_result(b, result, tf.constant(b, back), back)
    for each, number in user:
        moved[each.operands[number]] = result


def _switch(op: Operation, moved: dict[Value, Value]) -> None:
    b, number, rank = Builder.before(op), _IMAGE_OPERANDS[op.name], op.results[0].type.rank or 0
    for name, values in formats.per_axis_attributes(op).items():
        op.attributes[name] = formats.permuted(values, _order(rank))
    op.attributes["data_format"] = CHANNELS_LAST[rank]
    op.set_operand(number, _last(b, op.operands[number], rank, moved))
    if op.name in traits.TRANSPOSED_CONVOLUTION:
        order, axis = tf.constant(b, _order(rank)), tf.constant(b, 0)
        op.set_operand(0, tf.build(b, "GatherV2", op.operands[0], order, axis))
    _restore(op, moved)


def _follow(op: Operation, moved: dict[Value, Value]) -> None:
    """An op that reads a moved value works on it as it is, if it can."""
    b, x = Builder.before(op), next(each for each in op.operands if each in moved)
    rank, last = x.type.rank or 0, op.operands[-1]
    order, ranks = _order(rank), [each.type.rank for each in op.operands]
    axes = _renumbered(last, order) if op.name in (*traits.REDUCTION, "tf.ConcatV2") else None
    if op.name in traits.REDUCTION and axes:
        keeps = tf.attribute(op, "keep_dims")
        left = [axis for at, axis in enumerate(order) if at not in axes]
        is_in_order = keeps or left == sorted(left)
        if is_in_order and op.result.type.rank == (rank if keeps else len(left)):
            op.set_operands([moved[x], tf.constant(b, axes)])
            if keeps:
                _restore(op, moved)
        return
    if len(op.results) > 1 or op.result.type.rank != rank or None in ranks:
        return
    if op.name == "tf.BiasAdd" and tf.attribute(op, "data_format") == "NCHW":
        op.attributes["data_format"] = "NHWC"
        op.set_operand(0, moved[x])
    elif op.name in traits.ELEMENTWISE:
        op.set_operands([_last(b, each, rank, moved) for each in op.operands])
    elif op.name == "tf.ConcatV2" and axes and set(ranks[:-1]) == {rank}:
        parts = [_last(b, each, rank, moved) for each in op.operands[:-1]]
        op.set_operands([*parts, tf.constant(b, axes[0])])
    elif op.name == "tf.Pad" and (edges := constant_paddings(op)) is not None:
        op.set_operands([moved[x], tf.constant(b, edges[order])])
    else:
        return
    _restore(op, moved)


def _renumbered(axes: Value, order: Sequence[int]) -> list[int] | None:
    given = constant_axes(axes, len(order))
    return given and [order.index(axis) for axis in given]
