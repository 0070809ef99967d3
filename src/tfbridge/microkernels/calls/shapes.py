"""The shapes and strides of operands that broadcast."""

from collections.abc import Sequence

from tfbridge.dialects.tf.calling import Invalid

Shape = tuple[int, ...]


def broadcast_shape(shapes: Sequence[Shape]) -> Shape:
    """Several times quicker than NumPy's."""
    whole = [1] * max(map(len, shapes))
    for shape in set(shapes):
        for axis, size in enumerate(shape, len(whole) - len(shape)):
            if size not in (1, whole[axis]):
                if whole[axis] != 1:
                    listed = " and ".join(str(list(each)) for each in shapes)
                    raise Invalid(f"cannot broadcast the shapes {listed}")
                whole[axis] = size
    return tuple(whole)


def broadcast_strides(shape: Shape, strides: Shape, rank: int) -> list[int]:
    """Zero along each dimension in which it repeats."""
    own = [0 if size == 1 else stride for size, stride in zip(shape, strides, strict=True)]
    return [0] * (rank - len(own)) + own
