"""Which arguments of a function must be known at compile time, since shapes depend on them."""

import math
from collections.abc import Callable, Iterable, Iterator

from tfbridge.dialects import tf
from tfbridge.dialects.tf import lists, traits
from tfbridge.dialects.tf.forwarding import invariant_source
from tfbridge.ir import Operation, Shape, Value, is_loop, region_selector
from tfbridge.ir.ordering import reachable
from tfbridge.ir.region_flow import region_sources

ConstantOperands = Callable[[Operation], Iterable[int]]
"""The numbers of the operands whose values an op's lowering must know."""

_MOST_SIZES = 8
# Containers become buffers before lowering, and these operands give their sizes.
_SIZING = ("element_shape", "num_elements", "max_num_elements", "max_size", "size", "lengths")


def may_be_sizes(shape: Shape, kind: str) -> bool:
    """Whether an input of this shape and dtype kind is worth a program for each of its values."""
    if shape is None or None in shape:
        return False
    return math.prod(size or 0 for size in shape) <= (_MOST_SIZES if kind in "iu" else 1)


def constant_arguments(function: Operation, constant_operands: ConstantOperands) -> set[int]:
    """For a function whose calls are inlined and whose control flow has regions."""
    needed = constant_values(function, constant_operands)
    return {argument.index for argument in function.body.arguments if argument in needed}


def constant_values(function: Operation, constant_operands: ConstantOperands) -> set[Value]:
    demanded = (value for op in function.walk() for value in _demands(op, constant_operands))
    return set(reachable(demanded, _sources))


def _demands(op: Operation, constant_operands: ConstantOperands) -> Iterator[Value]:
    if op.name in (lists.PUSH, lists.RESIZE) or lists.may_grow_on_write(op):
        yield from _bounds_of(op)
    if op.name in traits.CONTAINER:
        for name, operand in tf.named_operands(op).items():
            if name in _SIZING:
                yield operand
    else:
        yield from (op.operands[number] for number in constant_operands(op))


def _bounds_of(growth: Operation) -> Iterator[Value]:
    """The integers that say how long a list gets: its index, and what its loops count to."""
    if growth.name == lists.SET:
        yield growth.operands[1]
    for loop in filter(is_loop, growth.ancestors()):
        for comparison in loop.body.walk(*traits.COMPARISON - {"tf.Equal"}):
            for value in comparison.operands:
                if value.type.dtype.kind == "i":
                    is_carried = value.op is None and value.block is loop.body
                    yield loop.operands[value.index] if is_carried else value


def _sources(value: Value) -> Iterable[Value]:
    """What must be known for `value` to be."""
    op = value.op or value.block.parent_op
    assert op is not None
    if is_loop(op):
        return [source] if (source := invariant_source(value)) else []
    if region_selector.get(op.name):
        return [op.operands[0], *region_sources(value)]
    if op.name in traits.READS_ONLY_SHAPES or op.name in traits.CONTAINER or not op.spec.pure:
        return []
    return op.operands
