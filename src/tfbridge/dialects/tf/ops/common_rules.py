"""Shape rules that ops of several families share."""

from collections.abc import Callable

from tfbridge.dialects.tf.attributes import ShapeAttr
from tfbridge.dialects.tf.dimensions import carrying
from tfbridge.dialects.tf.inference import Inferred, Known
from tfbridge.dialects.tf.types import subtype
from tfbridge.ir import Operation, Shape, Value

_Rule = Callable[[Operation, Known], Shape]
_ListRule = Callable[[Operation, Known], list[Inferred]]


def scalars(op: Operation, known: Known) -> list[Inferred]:
    return [()] * len(op.results)


def shape_of_operand(number: int) -> _Rule:
    return lambda op, known: op.operands[number].type.shape


def sizes_in_operand(number: int) -> _Rule:
    """For an op that takes the shape of its result as a vector."""
    return lambda op, known: known.as_shape(op.operands[number])


def like_first_operand(op: Operation, known: Known) -> Inferred:
    """Its shape, and for handles also what they hold."""
    return carrying(op.operands[0], op.operands[0].type.shape)


def like_each_operand(op: Operation, known: Known) -> list[Inferred]:
    return [carrying(operand, operand.type.shape) for operand in op.operands]


def fixed_shapes(*shapes: Shape) -> _ListRule:
    """For as many of them as the op has results."""
    return lambda op, known: list(shapes[: len(op.results)])


def as_stated(op: Operation, known: Known) -> Shape:
    return stated_shape(op)


def as_listed_in(name: str) -> _ListRule:
    return lambda op, known: stated_shapes(op, name)


def stated_shape(op: Operation, name: str = "shape") -> Shape:
    """Unknown if the attribute is left out, as ops whose types imply it may do."""
    stated = op.attributes.get(name)
    return stated.shape if isinstance(stated, ShapeAttr) else None


def stated_shapes(op: Operation, name: str) -> list[Inferred]:
    """One for each result; unknown if the attribute is left out, as the types may imply it."""
    stated = op.attributes.get(name)
    if not isinstance(stated, tuple) or len(stated) != len(op.results):
        return [None] * len(op.results)
    return [each.shape if isinstance(each, ShapeAttr) else None for each in stated]


def held_shape(handle: Value) -> Shape:
    held = subtype(handle.type)
    return None if held is None else held.shape
