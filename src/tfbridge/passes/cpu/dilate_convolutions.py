"""Dilated convolutions, from the form in which `tf.nn.convolution` writes them."""

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf.evaluation import evaluate_with_numpy
from tfbridge.ir import Array, Builder, Operation, Value, erase_dead_ops, function_pass
from tfbridge.passes.cpu.convolutions import CHANNELS_LAST

_CONVOLUTIONS = ("tf.Conv2D", "tf.Conv3D", "tf.DepthwiseConv2dNative")
_LINEAR = {"tf.AddV2", "tf.ConcatV2", "tf.Pack", "tf.Reshape", "tf.StridedSlice", "tf.Sub"}


@function_pass("tfbridge-dilate-convolutions")
def dilate_convolutions(function: Operation) -> None:
    """Makes one dilated convolution of a SpaceToBatchND, a convolution and a BatchToSpaceND.

    Where sizes are open, the first must pad what the last crops, and a constant amount more.
    """
    ops = list(function.walk("tf.BatchToSpaceND"))
    for op in ops:
        if (chain := _chain(op)) and (edges := _net_padding(chain[0], op)) is not None:
            op.replace([_dilated(chain, edges, op)])
    if ops:
        erase_dead_ops(function)


def _chain(end: Operation) -> list[Operation] | None:
    """From the SpaceToBatchND on. In one dimension, the convolution has a height of 1 put in."""
    chain, value = list[Operation](), end.operands[0]
    while value.op and value.use_count == 1 and value.type.rank and len(chain) < 4:
        chain.insert(0, value.op)
        if value.op.name == "tf.SpaceToBatchND" or not value.op.operands:
            break
        value = value.op.operands[0]
    names = ["" if op.name in _CONVOLUTIONS else op.name[3:] for op in chain]
    if names not in (["SpaceToBatchND", ""], ["SpaceToBatchND", "ExpandDims", "", "Squeeze"]):
        return None
    convolution, block = chain[len(chain) // 2], tf.constant_ints(end.operands[1])
    if not block or min(block) < 1 or block != tf.constant_ints(chain[0].operands[1]):
        return None
    if len(chain) == 4:
        axes = tf.constant_ints(chain[1].operands[1]), list(tf.attribute(chain[3], "squeeze_dims"))
        if len(block) != 1 or any(each not in ([1], [-3]) for each in axes):
            return None
    steps = {*tf.attribute(convolution, "strides"), *tf.attribute(convolution, "dilations")}
    form = [tf.attribute(convolution, each) for each in ("padding", "data_format")]
    is_plain = form == ["VALID", CHANNELS_LAST.get(len(block) + len(chain) // 2 + 1)]
    return (
        chain if is_plain and steps == {1} and chain[0].result.type.rank == len(block) + 2 else None
    )


def _net_padding(start: Operation, end: Operation) -> Array | None:
    """What is padded and not cropped, if that is constant. Else the ops would have to check it."""
    found = _linear_part([start.operands[2], end.operands[2]])
    if found is None or not (found[1] or _is_valid(start, end)):
        return None
    ops, remainders = found
    # Being linear, it is constant if it is the same at the origin and one step along each axis.
    zeros = {each: np.zeros(each.type.dims, each.type.dtype) for each in remainders}
    trials = [zeros] + [
        zeros | {each: step.reshape(each.type.dims)}
        for each in remainders
        for step in np.eye(each.type.size, dtype=each.type.dtype)
    ]
    nets = []
    for values in map(dict, trials):
        for op in ops:
            operands = [values[each] for each in op.operands]
            constant = tf.constant_array(op.result)
            if not (
                results := evaluate_with_numpy(op, operands) if constant is None else [constant]
            ):
                return None
            values[op.result] = results[0]
        edges, crops = (values[each.operands[2]] for each in (start, end))
        if not edges.shape == crops.shape == (start.operands[1].type.size, 2) or crops.min() < 0:
            return None
        nets.append(edges - crops)
    return nets[0] if nets[0].min() >= 0 and all((each == nets[0]).all() for each in nets) else None


def _is_valid(start: Operation, end: Operation) -> bool:
    """With constant amounts, only known sizes show that the blocks divide."""
    return all(
        None not in (each.type.shape or (None, None))[1:-1] for each in (start.result, end.result)
    )


def _linear_part(roots: list[Value]) -> tuple[list[Operation], list[Value]] | None:
    """The ops that give them, in order, from constants and the remainders that fill up blocks."""
    ops: dict[Operation, None] = {}
    remainders: dict[Value, None] = {}
    pending = list(roots)
    while pending:
        if (op := pending[-1].op) is None or not pending[-1].type.is_static:
            return None
        if op.name == "tf.FloorMod":
            remainders[pending.pop()] = None
            continue
        counted = {"tf.Reshape": 1, "tf.StridedSlice": 1, "tf.ConcatV2": -1}.get(op.name)
        settings = op.operands[counted:] if counted else ()
        if not (op.spec.constant or op.name in _LINEAR) or any(
            tf.constant_array(x) is None for x in settings
        ):
            return None
        if waiting := [x for x in op.operands if x.op not in ops and x not in remainders]:
            pending += waiting
        else:
            ops[op] = None
            pending.pop()
    return list(ops), list(remainders)


def _dilated(chain: list[Operation], edges: Array, end: Operation) -> Value:
    convolution, x = chain[len(chain) // 2], chain[0].operands[0]
    b, block = (
        Builder(end.block, end, convolution.location),
        tf.constant_ints(end.operands[1]) or [],
    )
    pairs = edges.tolist()
    if len(chain) == 4:
        x, block, pairs = (
            tf.build(b, "ExpandDims", x, tf.constant(b, 1)),
            [1, *block],
            [[0, 0], *pairs],
        )
    x = tf.build(b, "Pad", x, tf.constant(b, [[0, 0], *pairs, [0, 0]]))
    form = {each: tf.attribute(convolution, each) for each in ("padding", "strides", "data_format")}
    y = tf.build(b, convolution.name, x, convolution.operands[1], dilations=(1, *block, 1), **form)
    return tf.build(b, "Squeeze", y, squeeze_dims=(1,)) if len(chain) == 4 else y
