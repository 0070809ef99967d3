"""Ops that change a shape and keep the order of the elements."""

import math
from collections.abc import Sequence

from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    CONSTANTS,
    axis_in,
    carrying,
    check_rank,
    checks,
    inserted,
    known_int,
    merged,
    product,
    spell,
    static,
    unknown_sizes,
)
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.replacing import in_place_of
from tfbridge.ir import Operation, Rewrite, Rewriter, Shape, Value, canonicalizer, folder


def _requested(sizes: Sequence[int]) -> Shape:
    if sizes.count(-1) > 1 or any(size < -1 for size in sizes):
        raise Invalid(f"asks for the shape {list(sizes)}, where only one -1 may be negative")
    return tuple(None if size == -1 else size for size in sizes)


def _reshaped(shape: Shape, wanted: Shape) -> Shape:
    """`wanted`, with a lone unknown size worked out."""
    if shape is None or wanted is None or None in shape or wanted.count(None) > 1:
        return wanted
    if 0 in wanted and 0 not in shape and None in wanted:
        return wanted  # No size fits, but TensorFlow only says so at run time.
    if None not in wanted:
        fits, missing = product(shape) == product(wanted), 0
    else:
        # Beside a requested 0, TensorFlow finds the missing size from the sizes that are not 0.
        sizes = [size for size in static(shape) if size or 0 not in wanted]
        missing, over = divmod(math.prod(sizes), math.prod(size for size in wanted if size))
        fits = not over
    if not fits:
        raise Invalid(f"cannot arrange the elements of {spell(shape)} as {spell(wanted)}")
    return tuple(missing if size is None else size for size in wanted)


def _reshape_result(op: Operation, known: Known) -> Shape:
    x, sizes = op.operands
    check_rank(sizes.type.shape, "a shape operand", 1)
    if (values := known.ints(sizes)) is not None:
        return _reshaped(x.type.shape, _requested(values))
    wanted = known.as_shape(sizes)
    # An unknown size beside a 0 may be anything.
    return wanted if wanted and 0 in wanted else _reshaped(x.type.shape, wanted)


@checks("tf.Reshape")
def _check_reshape(op: Operation) -> None:
    """Sizes that are all stated, and wrong, only matter if the op is reached."""
    (x, sizes), result = op.operands, op.result.type
    values = CONSTANTS.ints(sizes)
    is_complete = values is not None and sizes.type.rank == 1 and -1 not in values
    wanted = _requested(values or ()) if is_complete else _reshape_result(op, CONSTANTS)
    merged(result.shape, wanted, "a result")
    if result.is_static:
        _reshaped(x.type.shape, result.shape)


@shape_rule("tf.Reshape")
def _reshape_rule(op: Operation, known: Known) -> Inferred:
    return carrying(op.operands[0], _reshape_result(op, known))


def reshaped(shape: Sequence[int], sizes: Sequence[int]) -> tuple[int, ...]:
    """What a Reshape to `sizes` gives."""
    return static(_reshaped(tuple(shape), _requested(sizes)))


@folder("tf.Reshape", "tf.BroadcastTo")
def _keep_same_shape(op: Operation) -> Value | None:
    x = op.operands[0]
    return x if x.type is op.result.type and x.type.is_static else None


@canonicalizer("tf.Reshape")
def _skip_inner_reshape(op: Operation, b: Rewriter) -> Rewrite:
    x, sizes = op.operands
    if (inner := x.defined_by("tf.Reshape")) is None:
        return None
    if {0, -1} <= set(CONSTANTS.ints(sizes) or ()):
        return b.decline("beside a 0, the size for -1 depends on the inner shape")
    source = inner.operands[0].type
    if source.is_static and op.result.type.is_static and source.size != op.result.type.size:
        return b.decline("the two fail at run time, and one would not verify")
    return in_place_of(op, b, "tf.Reshape", [inner.operands[0], sizes])


@canonicalizer("tf.Reshape")
def _drop_reshape_to_own_shape(op: Operation, b: Rewriter) -> Rewrite:
    x, sizes = op.operands
    measure = sizes.defined_by("tf.Shape")
    return x if measure and measure.operands[0] is x and x.type is op.result.type else None


@shape_rule("tf.ExpandDims")
def _expand_dims_rule(op: Operation, known: Known) -> Inferred:
    x, axis = op.operands[0], known_int(known, op.operands[1])
    if (shape := x.type.shape) is None:
        return None
    return carrying(x, unknown_sizes(len(shape) + 1) if axis is None else inserted(shape, axis, 1))


def squeezed(shape: Shape, axes: Sequence[int]) -> Shape:
    if shape is None:
        return None
    if not axes:
        return None if None in shape else tuple(size for size in shape if size != 1)
    dropped = {axis_in(axis, len(shape)) for axis in axes}
    if wide := [axis for axis in sorted(dropped) if shape[axis] not in (1, None)]:
        raise Invalid(f"cannot drop dimension {wide[0]} of {spell(shape)}, whose size is not 1")
    return tuple(size for axis, size in enumerate(shape) if axis not in dropped)


@checks("tf.Squeeze")
def _check_squeeze(op: Operation) -> None:
    if (rank := op.operands[0].type.rank) is not None:
        for axis in attribute(op, "squeeze_dims"):
            axis_in(axis, rank)


@shape_rule("tf.Squeeze")
def _squeeze_rule(op: Operation, known: Known) -> Inferred:
    (x,) = op.operands
    return carrying(x, squeezed(x.type.shape, attribute(op, "squeeze_dims")))
