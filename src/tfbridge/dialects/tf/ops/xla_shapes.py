"""The shapes of the ops that expose XLA's own, and of those that spread values over replicas."""

import functools
from collections.abc import Sequence

from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import axis_in
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.types import refine
from tfbridge.dialects.tf.xla_messages import integer_fields
from tfbridge.ir import Dim, Operation, Shape, Type


@shape_rule(
    "tf.CollectivePermute",
    "tf.CrossReplicaSum",
    "tf.XlaAllReduce",
    "tf.XlaClusterOutput",
    "tf.XlaDynamicUpdateSlice",
    "tf.XlaReducePrecision",
    "tf.XlaScatter",
    "tf.XlaSelectAndScatter",
    "tf.XlaSetBound",
    "tf.XlaSharding",
    "tf.XlaSort",
)
def _like_first_operand(op: Operation, known: Known) -> Shape:
    return op.operands[0].type.shape


@shape_rule("tf.XlaKeyValueSort", "tf.XlaOptimizationBarrier", "tf.XlaVariadicSort")
def _like_operands(op: Operation, known: Known) -> list[Inferred]:
    return [type.shape for type in op.operand_types[: len(op.results)]]


@shape_rule("tf.TPUReplicatedInput")
def _replicated_input(op: Operation, known: Known) -> Type:
    return functools.reduce(lambda first, other: refine(first, other) or first, op.operand_types)


@shape_rule("tf.TPUReplicatedOutput")
def _replicated_output(op: Operation, known: Known) -> list[Inferred]:
    return [op.operands[0].type] * len(op.results)


@shape_rule("tf.XlaReduce", "tf.XlaVariadicReduce", "tf.XlaVariadicReduceV2")
def _reduce(op: Operation, known: Known) -> list[Inferred]:
    shape = op.operands[0].type.shape
    if shape is not None:
        gone = {axis_in(axis, len(shape)) for axis in attribute(op, "dimensions_to_reduce")}
        shape = tuple(size for axis, size in enumerate(shape) if axis not in gone)
    return [shape] * len(op.results)


@shape_rule("tf.XlaSetDynamicDimensionSize")
def _set_dynamic_size(op: Operation, known: Known) -> Shape:
    shape, axes = op.operands[0].type.shape, known.ints(op.operands[1])
    if shape is None:
        return None
    dynamic = [axis_in(axis, len(shape)) for axis in axes] if axes else range(len(shape))
    return tuple(None if axis in dynamic else size for axis, size in enumerate(shape))


def _window_counts(
    sizes: Sequence[Dim],
    window: Sequence[Dim],
    strides: Sequence[int],
    padding: Sequence[int],
    base_dilations: Sequence[int],
    window_dilations: Sequence[int],
) -> list[Dim]:
    """How often the window fits along each axis. `padding` holds low and high in turn."""
    steps = (strides, base_dilations, window_dilations)
    if any(len(each) != len(sizes) for each in (window, *steps)) or len(padding) != 2 * len(sizes):
        raise Invalid(f"needs its window, strides, dilations and padding for {len(sizes)} axes")
    if any(step < 1 for each in steps for step in each):
        raise Invalid("needs positive strides and dilations")
    counts: list[Dim] = []
    for axis, (size, width) in enumerate(zip(sizes, window, strict=True)):
        if size is None or width is None:
            counts.append(None)
            continue
        padded = _dilated(size, base_dilations[axis]) + sum(padding[2 * axis : 2 * axis + 2])
        spare = padded - _dilated(width, window_dilations[axis])
        counts.append(max(spare // strides[axis] + 1, 0))
    return counts


def _dilated(size: int, dilation: int) -> int:
    return (size - 1) * dilation + 1 if size else 0


def _all_ints(op: Operation, known: Known, first: int) -> list[list[int]] | None:
    found = [known.ints(operand) for operand in op.operands[first:]]
    return None if None in found else [each for each in found if each is not None]


@shape_rule("tf.XlaReduceWindow")
def _reduce_window(op: Operation, known: Known) -> Shape:
    shape, settings = op.operands[0].type.shape, _all_ints(op, known, 2)
    if shape is None or settings is None:
        return shape and (None,) * len(shape)
    window, strides, base_dilations, window_dilations, padding = settings
    return tuple(_window_counts(shape, window, strides, padding, base_dilations, window_dilations))


def _single(fields: dict[int, list[int]], number: int) -> int:
    return fields[number][-1] if fields[number] else 0


def _arranged(shape: Sequence[Dim], axes: Sequence[int], noun: str) -> list[Dim]:
    if sorted(axes) != list(range(len(shape))):
        raise Invalid(f"has dimension numbers that do not fit the {len(shape)} axes of its {noun}")
    return [shape[axis] for axis in axes]


def _convolution_axes(op: Operation) -> list[list[int]]:
    """Of the input, the kernel and the output: two leading roles, then the spatial axes."""
    fields = integer_fields(attribute(op, "dimension_numbers"))
    return [
        [_single(fields, first), _single(fields, second), *fields[spatial]]
        for first, second, spatial in ((7, 8, 11), (3, 4, 6), (9, 10, 12))
    ]


@shape_rule("tf.XlaConv", "tf.XlaConvV2")
def _convolution(op: Operation, known: Known) -> Shape:
    (lhs, rhs), settings = (type.shape for type in op.operand_types[:2]), _all_ints(op, known, 2)
    if lhs is None or rhs is None or settings is None:
        return None
    if len(lhs) != len(rhs) or len(lhs) < 2:
        raise Invalid(f"needs one rank of 2 or more, but has {len(lhs)} and {len(rhs)}")
    input_axes, kernel_axes, output_axes = _convolution_axes(op)
    batch, features, *sizes = _arranged(lhs, input_axes, "input")
    per_group, channels, *window = _arranged(rhs, kernel_axes, "kernel")
    strides, padding, lhs_dilation, rhs_dilation, groups = settings
    batch_groups = op.attributes.get("batch_group_count", 1)
    if len(groups) != 1 or groups[0] < 1 or batch_groups < 1:
        raise Invalid("needs positive counts of groups")
    if features is not None and per_group is not None and features != per_group * groups[0]:
        raise Invalid(f"has {features} input features for {groups[0]} groups of {per_group}")
    if (channels or 0) % groups[0] or (batch or 0) % batch_groups:
        raise Invalid("needs its output features and its batch to divide into their groups")
    counts = _window_counts(sizes, window, strides, padding, lhs_dilation, rhs_dilation)
    found = [batch and batch // batch_groups, channels, *counts]
    _arranged(found, output_axes, "output")
    return tuple(found[output_axes.index(axis)] for axis in range(len(found)))


@shape_rule("tf.XlaGather")
def _gather(op: Operation, known: Known) -> Shape:
    indices, sizes = op.operands[1].type.shape, known.ints(op.operands[2])
    if indices is None or sizes is None:
        return None
    fields = integer_fields(attribute(op, "dimension_numbers"))
    offset_axes, dropped, vector_axis = fields[1], fields[2] + fields[5], _single(fields, 4)
    offsets = [size for axis, size in enumerate(sizes) if axis not in dropped]
    shape = [size for axis, size in enumerate(indices) if axis != vector_axis]
    if len(offsets) != len(offset_axes):
        raise Invalid(f"keeps {len(offsets)} axes of each slice, but places {len(offset_axes)}")
    for axis, size in sorted(zip(offset_axes, offsets, strict=True)):
        shape.insert(axis, size)
    return tuple(shape)
