"""Permutations, and what a change of data format does to an op."""

from collections.abc import Sequence
from typing import TypeVar

from tfbridge.dialects import tf
from tfbridge.dialects.tf.arguments import definition_of
from tfbridge.errors import Error
from tfbridge.ir import Builder, Operation, Type, Value

T = TypeVar("T")

OTHER_FORMAT = {"NHWC": "NCHW", "NCHW": "NHWC"}

_PER_AXIS = ("dilations", "explicit_paddings", "ksize", "strides")


def check_forced_format(data_format: str) -> None:
    if data_format and data_format not in OTHER_FORMAT:
        raise Error(f"the option force-data-format takes NHWC or NCHW, not '{data_format}'")


def order_between(source: str, target: str) -> list[int]:
    """The permutation that transposes one format to the other."""
    return [source.index(axis) for axis in target]


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def permuted(items: Sequence[T], order: Sequence[int]) -> tuple[T, ...]:
    """Each axis may have several items in a row, as paddings do."""
    width = len(items) // len(order)
    return tuple(item for axis in order for item in items[axis * width : (axis + 1) * width])


def permuted_type(type: Type, order: Sequence[int]) -> Type:
    return type if not type.shape else type.with_shape(permuted(type.shape, order))


def transposed(b: Builder, x: Value, permutation: Value, order: Sequence[int]) -> Value:
    """`permutation` is the constant that holds `order`."""
    return b.value("tf.Transpose", [x, permutation], permuted_type(x.type, order))


def transpose_result(b: Builder, result: Value, permutation: Value, order: Sequence[int]) -> None:
    """For an op that now computes in another layout: a transpose by `order` restores the old."""
    restored = b.create("tf.Transpose", [result, permutation], [result.type])
    result.replace_uses(restored.result, lambda user: user is not restored)
    result.type = permuted_type(result.type, inverse(order))


def per_axis_attributes(op: Operation) -> dict[str, tuple[int, ...]]:
    """Those that follow the data format, with the defaults of any that the op leaves out."""
    return {name: tf.attribute(op, name) for name in _PER_AXIS if name in definition_of(op).attrs}


def can_switch_format(op: Operation, images: Sequence[Value]) -> bool:
    """Whether it is NHWC or NCHW, with the four dimensions that those name."""
    # The two formats also stand for "channels last" and "channels second" in a BiasAdd of any rank.
    ranks = (4,) if op.name == "tf.BiasAdd" else (4, None)
    return (
        tf.attribute(op, "data_format") in OTHER_FORMAT
        and all(image.type.rank in ranks for image in images)
        and all(len(values) % 4 == 0 for values in per_axis_attributes(op).values())
    )


def switch_format(op: Operation) -> None:
    """Rewrites the attributes for the other format. Operands and results are the caller's job."""
    source = tf.attribute(op, "data_format")
    op.attributes["data_format"] = target = OTHER_FORMAT[source]
    for name in op.attributes.keys() & _PER_AXIS:
        op.attributes[name] = permuted(op.attributes[name], order_between(source, target))
    forget_shapes(op)


def forget_shapes(op: Operation) -> None:
    """The shapes that the graph recorded are those of the old layout."""
    op.attributes.pop("_output_shapes", None)
