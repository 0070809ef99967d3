"""Dilated convolutions, from the form in which `tf.nn.convolution` writes them."""

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.ir import Array, Builder, Operation, Value, erase_dead_ops, function_pass
from tfbridge.ir.ordering import reachable
from tfbridge.passes.cpu.convolutions import CHANNELS_LAST
from tfbridge.passes.shapes.partial_evaluation import PartialEvaluator

_REMAINDER = "tf.FloorMod"
"""Works out how much fills up the last block."""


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
    names = ["" if op.name in traits.CONVOLUTION else op.name[3:] for op in chain]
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
    amounts = start.operands[2], end.operands[2]
    terms = reachable(amounts, lambda x: x.op.operands if x.op and x.op.name != _REMAINDER else ())
    remainders = [each for each in terms if each.defined_by(_REMAINDER)]
    if not all(map(_is_linear, terms)) or not (remainders or _is_valid(start, end)):
        return None
    # Being linear, it is constant if it is the same at the origin and one step along each axis.
    zeros = {each.op: np.zeros(each.type.dims, each.type.dtype) for each in remainders}
    trials = [zeros] + [
        zeros | {each.op: step.reshape(each.type.dims)}
        for each in remainders
        for step in np.eye(each.type.size, dtype=each.type.dtype)
    ]
    nets = []
    for trial in trials:
        known = PartialEvaluator(trial.get, jax_kernels=False)
        edges, crops = map(known.value, amounts)
        if edges is None or crops is None:
            return None
        if not edges.shape == crops.shape == (start.operands[1].type.size, 2) or crops.min() < 0:
            return None
        nets.append(edges - crops)
    return nets[0] if nets[0].min() >= 0 and all((each == nets[0]).all() for each in nets) else None


def _is_valid(start: Operation, end: Operation) -> bool:
    """With constant amounts, only known sizes show that the blocks divide."""
    return all(
        None not in (each.type.shape or (None, None))[1:-1] for each in (start.result, end.result)
    )


def _is_linear(value: Value) -> bool:
    """Whether it is a constant, a remainder, or linear in its op's operands."""
    if (op := value.op) is None or not value.type.is_static:
        return False
    if moved := traits.MOVES_ELEMENTS.get(op.name):
        settings = list(op.operands)
        del settings[moved]
        return all(tf.constant_array(each) is not None for each in settings)
    return op.spec.constant or op.name in (*traits.ADDITION, "tf.Sub", _REMAINDER)


def _dilated(chain: list[Operation], edges: Array, end: Operation) -> Value:
    convolution, x = chain[len(chain) // 2], chain[0].operands[0]
    b = Builder(end.block, end, convolution.location)
    block, pairs = tf.constant_ints(end.operands[1]) or [], edges.tolist()
    if len(chain) == 4:
        x = tf.build(b, "ExpandDims", x, tf.constant(b, 1))
        block, pairs = [1, *block], [[0, 0], *pairs]
    x = tf.build(b, "Pad", x, tf.constant(b, [[0, 0], *pairs, [0, 0]]))
    form = {each: tf.attribute(convolution, each) for each in ("padding", "strides", "data_format")}
    y = tf.build(b, convolution.name, x, convolution.operands[1], dilations=(1, *block, 1), **form)
    return tf.build(b, "Squeeze", y, squeeze_dims=(1,)) if len(chain) == 4 else y
