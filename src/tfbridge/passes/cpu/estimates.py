"""Guessing how much work an op is while its shapes are open."""

import math

from tfbridge.dialects import tfbridge
from tfbridge.dialects.tf import traits
from tfbridge.ir import Operation, Value, bf16, f16, f32, while_blocks

_FLOATS = (f32, f16, bf16)
LEAST_PRODUCTS = 4_000_000
"""For fewer multiply-adds in a call, loading the kernels costs more than it gains."""
USUAL_SIZE = 32
"""What is assumed of an open dimension, and of the turns of a loop."""
# The multiply-adds that take as long as Python's part in a layer, which a tape saves.
_OVERHEAD = 150_000


def usual_shape(value: Value) -> tuple[int, ...]:
    return tuple(USUAL_SIZE if size is None else size for size in value.type.shape or ())


def usual_elements(op: Operation) -> int:
    """That it gives in one call of the function."""
    return math.prod(usual_shape(op.results[0])) * _usual_runs(op)


def _usual_runs(op: Operation) -> int:
    return math.prod(USUAL_SIZE for each in op.ancestors() if while_blocks(each))


def is_in_loop(op: Operation) -> bool:
    return _usual_runs(op) > 1


def usual_products(function: Operation) -> int:
    """The multiply-adds of its float convolutions and products, in one call."""
    total = 0
    for op in function.walk(*traits.PRODUCT):
        if len(op.operands) < 2 or not op.results or op.results[0].type.element not in _FLOATS:
            continue
        x, y = (usual_shape(each) or (1,) for each in op.operands[:2])
        if op.name == "tf.DepthwiseConv2dNative":
            depth = math.prod(y[:2])
        elif "strides" in op.attributes:
            depth = math.prod(y[:-1])
        else:
            is_transposed = op.attributes.get("adj_x") or op.attributes.get("transpose_a")
            depth = x[-2:][0 if is_transposed else -1]
        total += depth * usual_elements(op) + _OVERHEAD * _usual_runs(op)
    return total


def loads_microkernels(function: Operation) -> bool:
    """Whether it uses some microkernel already."""
    return any(function.walk(*tfbridge.MICROKERNEL_OPS))


def is_worth_microkernels(function: Operation, least_work: int) -> bool:
    return loads_microkernels(function) or usual_products(function) >= least_work
