"""Arithmetic and checks on partly known shapes, shared by verifiers, shape rules and kernels.

They raise `Invalid`. A `what` names an operand in the message.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from tfbridge.dialects.tf.arguments import definition_of, named_operands
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.inference import Inferred, Known, infer_types
from tfbridge.dialects.tf.types import HandleType, compatible, without_ref
from tfbridge.ir import Dim, Operation, Shape, Type, Value, verifier
from tfbridge.ir.types import refine_shape, shapes_compatible, spell_dims

Dims: TypeAlias = tuple[Dim, ...]
"""A shape of known rank."""
Check: TypeAlias = Callable[[Operation], None]

CONSTANTS = Known()
"""What a verifier knows: the values of constant ops."""


def checks(*names: str) -> Callable[[Check], Check]:
    """Registers a verifier that raises `Invalid`, and so can share code with a shape rule."""

    def register(check: Check) -> Check:
        @verifier(*names)
        def verify(op: Operation) -> None:
            try:
                check(op)
            except Invalid as fault:
                raise fault.at(op) from None

        return check

    return register


def check_operands(op: Operation) -> None:
    """The op's shape rule accepts it."""
    infer_types(op, CONSTANTS)


def check_inferred(op: Operation) -> None:
    """The op's shape rule accepts it, and agrees with its result types."""
    for result, type in zip(op.results, infer_types(op, CONSTANTS) or (), strict=True):
        if not compatible(result.type, type):
            raise Invalid(f"has a result of type {result.type}, but its operands give {type}")


def spell(shape: Iterable[Dim] | None) -> str:
    return "of unknown rank" if shape is None else f"[{', '.join(spell_dims(shape))}]"


def check_rank(shape: Shape, what: str, rank: int, *other_ranks: int) -> Dims:
    """Returns the sizes, which for a shape of unknown rank are `rank` unknown ones."""
    if shape is None:
        return (None,) * rank
    if len(shape) != rank and len(shape) not in other_ranks:
        wanted = " or ".join(map(str, (rank, *other_ranks)))
        raise Invalid(f"needs {what} of rank {wanted}, but its shape is {spell(shape)}")
    return shape


def check_least_rank(shape: Shape, what: str, rank: int) -> Shape:
    """Returns `shape`."""
    if shape is not None and len(shape) < rank:
        raise Invalid(f"needs {what} of rank {rank} or more, but its shape is {spell(shape)}")
    return shape


def operand_shape(op: Operation, number: int, rank: int, *other_ranks: int) -> Dims:
    """`check_rank`, of an operand under the name that the op table gives it."""
    return check_rank(op.operands[number].type.shape, _name(op, number), rank, *other_ranks)


def batched_shape(op: Operation, number: int, rank: int) -> Shape:
    """`check_least_rank`, likewise."""
    return check_least_rank(op.operands[number].type.shape, _name(op, number), rank)


def _name(op: Operation, operand: int) -> str:
    return f"'{definition_of(op).inputs[operand].name}'"


def checks_ranks(*names: str, **ranks: int) -> None:
    """Registers a verifier of the ranks of operands, by their names."""

    @checks(*names)
    def check(op: Operation) -> None:
        operands = named_operands(op)
        for name, rank in ranks.items():
            check_rank(operands[name].type.shape, f"'{name}'", rank)


def check_not_negative(values: Sequence[int], what: str) -> None:
    for value in values:
        if value < 0:
            raise Invalid(f"has the negative value {value} in {what}")


def merged(shape: Shape, wanted: Shape, what: str) -> Shape:
    """All that both know, if they agree."""
    if not shapes_compatible(shape, wanted):
        raise Invalid(f"needs {what} of shape {spell(wanted)}, but its shape is {spell(shape)}")
    return refine_shape(shape, wanted)


def common_shape(shapes: Iterable[Shape], what: str) -> Shape:
    """`merged`, for any number of shapes."""
    common: Shape = None
    for shape in dict.fromkeys(shapes):
        common = merged(shape, common, what)
    return common


def merged_size(first: Dim, second: Dim, what: str) -> Dim:
    """`what` names the pair, as in "the inner dimensions"."""
    if first is not None and second is not None and first != second:
        raise Invalid(f"needs {what} to be equal, but they are {first} and {second}")
    return second if first is None else first


def broadcast(*shapes: Shape) -> Shape:
    result: Dims = ()
    for shape in shapes:
        if shape is None:
            return None
        if not result:
            result = shape
        elif shape and shape != result:
            result = _broadcast_pair(result, shape)
    return result


def _broadcast_pair(first: Dims, second: Dims) -> Dims:
    padded = (1,) * (len(second) - len(first)) + first, (1,) * (len(first) - len(second)) + second
    sizes = []
    for a, b in zip(*padded, strict=True):
        if a == 1 or (a is None and b != 1):
            sizes.append(b)
        elif b in (1, None, a):
            sizes.append(a)
        else:
            raise Invalid(f"cannot broadcast the shapes {spell(first)} and {spell(second)}")
    return tuple(sizes)


def axis_in(axis: int, rank: int, what: str = "axis") -> int:
    """Counted from the front."""
    if not -rank <= axis < rank:
        raise Invalid(f"has {what} {axis}, which is outside [{-rank}, {rank})")
    return axis % rank


def total(sizes: Iterable[Dim]) -> Dim:
    listed = list(sizes)
    return None if None in listed else sum(size for size in listed if size)


def product(sizes: Iterable[Dim]) -> Dim:
    listed = list(sizes)
    known = math.prod(size for size in listed if size is not None)
    return None if known and None in listed else known


def quotient(size: Dim, divisor: Dim, what: str) -> Dim:
    """For a division that must leave nothing over."""
    if size is None or divisor is None:
        return None
    if divisor <= 0 or size % divisor:
        raise Invalid(f"cannot divide {what}, of size {size}, evenly by {divisor}")
    return size // divisor


def replaced(shape: Sequence[Dim], axis: int, *sizes: Dim) -> Dims:
    """With any number of sizes in the place of one dimension."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def inserted(shape: Sequence[Dim], axis: int, size: Dim) -> Dims:
    position = axis_in(axis, len(shape) + 1)
    return (*shape[:position], size, *shape[position:])


def joined(*parts: Shape) -> Shape:
    """The dimensions of one shape after another's."""
    return None if None in parts else tuple(size for part in parts for size in part or ())


def after(shape: Shape, count: int | None) -> Shape:
    """Without the first `count` dimensions."""
    return None if shape is None or count is None else shape[count:]


def unknown_sizes(rank: int | None) -> Shape:
    return None if rank is None else (None,) * rank


def leading_size(value: Value) -> Dim:
    """The length of a vector, or the number of rows."""
    return value.type.shape[0] if value.type.shape else None


def known_int(known: Known, value: Value) -> int | None:
    values = known.ints(value)
    return values[0] if values is not None and len(values) == 1 else None


def known_size(known: Known, value: Value, name: str) -> Dim:
    """An operand that holds the size of one dimension."""
    sizes = known.ints(value)
    if not sizes:
        return None
    if sizes[0] < 0:
        raise Invalid(f"needs '{name}' to be 0 or more, not {sizes[0]}")
    return sizes[0]


def shape_in_operand(op: Operation, known: Known, operand: int, rank: int) -> Dims:
    """The shape that an operand holds, as the first one of a gradient op does."""
    shape = known.as_shape(op.operands[operand])
    if shape is not None and len(shape) != rank:
        raise Invalid(f"needs {rank} sizes in operand {operand}, but has {len(shape)}")
    return shape or (None,) * rank


def carrying(source: Value, shape: Shape) -> Inferred:
    """For a result made of the elements of `source`: handles keep what they hold."""
    type: Type = without_ref(source.type)
    return type.with_shape(shape) if isinstance(type.element, HandleType) else shape


def static(shape: Shape) -> tuple[int, ...]:
    """What a shape function gives for a kernel's arrays, where nothing is unknown."""
    if shape is None or None in shape:
        raise Invalid(f"has the incomplete shape {spell(shape)}")
    return tuple(size for size in shape if size is not None)
