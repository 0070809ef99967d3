"""Guessing how much work an op is while its shapes are open."""

import math

from tfbridge.dialects import tfbridge
from tfbridge.dialects.tf import calls
from tfbridge.ir import Operation, Value

USUAL_SIZE = 32
"""What is assumed of an open dimension, and of the turns of a loop."""


def usual_shape(value: Value) -> tuple[int, ...]:
    return tuple(USUAL_SIZE if size is None else size for size in value.type.shape or ())


def usual_elements(op: Operation) -> int:
    """That it gives in one call of the function."""
    loops = sum(each.name == calls.WHILE_REGION for each in op.ancestors())
    return math.prod(usual_shape(op.results[0])) * math.prod([USUAL_SIZE] * loops)


def loads_microkernels(function: Operation) -> bool:
    """Whether LLVM is paid for already."""
    return any(function.walk(*tfbridge.MICROKERNEL_OPS))
