"""Concatenation in place, for the general tier."""

from itertools import accumulate

from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tf, tfbridge
from tfbridge.ir import Operation, Value, erase_dead_ops, f32, function_pass
from tfbridge.ir.dominance import earliest
from tfbridge.passes.cpu.estimates import is_in_loop, loads_microkernels

_PLACEABLE = (tfbridge.LAYER, tfbridge.POOL, tfbridge.RESAMPLE, tfbridge.CONCAT)


@function_pass("tfbridge-place-concatenations")
def place_concatenations(function: Operation) -> None:
    """Has layers, pools and resamplings write straight into the concatenation of their channels.

    A concatenation can be a part of a later one, so a block of a DenseNet copies only its input.
    """
    if not loads_microkernels(function):
        return
    fixed = FixedValues(function)
    ops = [op for op in function.walk("tf.ConcatV2") if op.result not in fixed]
    formed = [_formed(op) for op in ops if _joins_channels(op)]
    for op in reversed(formed):
        if "room" not in op.attributes and op.results[0].type.rank != 2:
            _share_room(op)
    erase_dead_ops(function)


def _channels(value: Value) -> int:
    return (value.type.shape or (0,))[-1] or 0


def _joins_channels(op: Operation) -> bool:
    *parts, axis = op.operands
    rank = op.result.type.rank or 0
    are_images = all(x.type.element is f32 and x.type.rank == rank and _channels(x) for x in parts)
    # NumPy joins rows sooner, but in a loop it would keep a tape from holding the whole body.
    is_worth = rank > 2 or (rank == 2 and is_in_loop(op))
    return is_worth and are_images and tf.constant_ints(axis) in ([-1], [rank - 1])


def _formed(op: Operation) -> Operation:
    parts = op.operands[:-1]
    attributes = {"source": op.name, "is_placed": (False,) * len(parts)}
    return op.replace_with(tfbridge.CONCAT, parts, attributes)


def _share_room(whole: Operation) -> None:
    channels = sum(map(_channels, whole.operands))
    whole.attributes["room"] = 0, channels, channels
    members = [whole]
    for op in members:
        if op.name == tfbridge.CONCAT:
            members += _placed_parts(op)
    if len(members) == 1:
        del whole.attributes["room"]
        return
    first = earliest(members)
    room = first.append_result(whole.result.type)
    for op in (each for each in members if each is not first):
        op.append_operand(room)


def _placed_parts(concat: Operation) -> list[Operation]:
    first, _, channels = concat.attributes["room"]
    starts = accumulate(map(_channels, concat.operands), initial=first)
    placed: list[Operation | None] = []
    for part, start in zip(concat.operands, starts, strict=False):
        op = part.defined_by(*_PLACEABLE)
        is_free = op and len(op.results) == 1 and not {"room", "axes"} & op.attributes.keys()
        placed.append(op if is_free and part.block is concat.parent else None)
        if placed[-1]:
            placed[-1].attributes["room"] = start, start + _channels(part), channels
    concat.attributes["is_placed"] = tuple(each is not None for each in placed)
    return [each for each in placed if each]
