"""Ranks, merging and broadcasting of partly known shapes. Misfits raise `Invalid`."""

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import Dims, spell
from tfbridge.dialects.tf.types import refine_shape, shapes_compatible
from tfbridge.errors import plural
from tfbridge.ir import Dim, Shape, Value


def with_rank(value: Value, rank: int, name: str) -> Dims:
    shape = value.type.shape
    if shape is None:
        return (None,) * rank
    if len(shape) != rank:
        raise Invalid(f"needs '{name}' to have {plural(rank, 'dimension')}, not {value.type}")
    return shape


def with_min_rank(value: Value, rank: int, name: str) -> Shape:
    shape = value.type.shape
    if shape is not None and len(shape) < rank:
        wanted = plural(rank, "dimension")
        raise Invalid(f"needs '{name}' to have at least {wanted}, not {value.type}")
    return shape


def merge_dims(first: Dim, second: Dim, what: str) -> Dim:
    """`what` names the pair, as in "the inner dimensions"."""
    if first is not None and second is not None and first != second:
        raise Invalid(f"needs {what} to be equal, but they are {first} and {second}")
    return second if first is None else first


def merge_shapes(first: Shape, second: Shape, what: str) -> Shape:
    if not shapes_compatible(first, second):
        raise Invalid(f"needs {what} to be equal, but they are {spell(first)} and {spell(second)}")
    return refine_shape(first, second)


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
