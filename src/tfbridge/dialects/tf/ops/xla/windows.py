"""XLA's convolution and its other ops that slide a window."""

from collections.abc import Sequence

from tfbridge.dialects import func
from tfbridge.dialects.tf.arguments import all_attributes, attribute, named_operands
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.calls import function_of
from tfbridge.dialects.tf.dimensions import (
    check_least_rank,
    check_rank,
    checks,
    known_int,
    merged,
    quotient,
    spell,
    unknown_sizes,
)
from tfbridge.dialects.tf.evaluation import constant_array
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import like_first_operand
from tfbridge.dialects.tf.replacing import in_place_of
from tfbridge.dialects.tf.xla_dimensions import ConvolutionDimensions
from tfbridge.ir import Dim, Operation, Rewrite, Rewriter, Shape, Value, canonicalizer, i1

shape_rule("tf.XlaSelectAndScatter")(like_first_operand)


def _check_constant_shapes(op: Operation, count: int | None, *vectors: str) -> None:
    """The `vectors` have an entry, and the padding a pair, for each of `count` dimensions."""
    operands = named_operands(op)
    wanted: dict[str, Shape] = {**dict.fromkeys(vectors, (count,)), "padding": (None, 2)}
    for name, shape in wanted.items():
        if (array := constant_array(operands[name])) is not None:
            merged(array.shape, shape, name)


def _check_binary(op: Operation, name: str) -> None:
    if (count := len(func.function_type(function_of(op, name)).inputs)) != 2:
        raise Invalid(f"needs its {name} function to take 2 arguments, not {count}")


def _positions(
    sizes: Sequence[Dim], taps: Sequence[Dim] | None, operands: Sequence[Value], known: Known
) -> list[Dim]:
    """`operands` are the strides, the input's dilations, the window's, and the padding."""
    strides, spreads, dilations, padding = map(known.ints, operands)
    if taps is None or strides is None or spreads is None or dilations is None or padding is None:
        return [None] * len(sizes)
    columns = taps, strides, spreads, dilations, padding[::2], padding[1::2]
    if any(len(column) != len(sizes) for column in columns):
        raise Invalid(f"needs a window, strides, dilations and padding for {len(sizes)} dimensions")
    if min([*strides, *spreads, *dilations], default=1) < 1:
        raise Invalid("needs positive strides and dilations")
    counts: list[Dim] = []
    for axis, (size, window) in enumerate(zip(sizes, taps, strict=True)):
        if size is None or window is None:
            counts.append(None)
        else:
            room = _dilated(size, spreads[axis]) + sum(padding[2 * axis : 2 * axis + 2])
            counts.append(max((room - _dilated(window, dilations[axis])) // strides[axis] + 1, 0))
    return counts


def _dilated(size: int, dilation: int) -> int:
    return size and (size - 1) * dilation + 1


@checks("tf.XlaConvV2")
def _check_conv(op: Operation) -> None:
    _check_constant_shapes(op, None, "window_strides", "lhs_dilation", "rhs_dilation")
    if (groups := constant_array(op.operands[-1])) is not None:
        check_rank(groups.shape, "a feature_group_count", 0)


def _group_counts(op: Operation, known: Known) -> tuple[int | None, int]:
    features = known_int(known, op.operands[-1])
    batches = attribute(op, "batch_group_count") if op.name == "tf.XlaConvV2" else 1
    for name, count in (("feature_group_count", features), ("batch_group_count", batches)):
        if count is not None and count < 1:
            raise Invalid(f"needs a positive {name}, not {count}")
    if (features or 1) > 1 and batches > 1:
        raise Invalid("cannot group both its features and its batch")
    return features, batches


@shape_rule("tf.XlaConv", "tf.XlaConvV2")
def _conv_rule(op: Operation, known: Known) -> Shape:
    lhs, rhs, strides, padding, spreads, dilations, _ = op.operands
    image, kernel = lhs.type.shape, rhs.type.shape
    if image is None or kernel is None:
        return None
    feature_groups, batch_groups = _group_counts(op, known)
    check_least_rank(image, "an input", 3)
    check_rank(kernel, "a kernel", len(image))
    layouts = source, weights, target = ConvolutionDimensions.parse(
        attribute(op, "dimension_numbers")
    )
    for layout in layouts:
        if sorted([layout.batch, layout.feature, *layout.spatial]) != list(range(len(image))):
            raise Invalid(f"has dimension numbers that do not fit an input of {spell(image)}")
    per_group = quotient(image[source.feature], feature_groups, "the input's features")
    merged((kernel[weights.feature],), (per_group,), "the kernel's input features")
    sizes, taps = [image[a] for a in source.spatial], [kernel[a] for a in weights.spatial]
    positions = _positions(sizes, taps, (strides, spreads, dilations, padding), known)
    result = dict(zip(target.spatial, positions, strict=True))
    result[target.batch] = quotient(image[source.batch], batch_groups, "the batch")
    result[target.feature] = kernel[weights.batch]
    return tuple(result[axis] for axis in range(len(image)))


@canonicalizer("tf.XlaConv")
def _conv_to_v2(op: Operation, b: Rewriter) -> Rewrite:
    return in_place_of(
        op, b, "tf.XlaConvV2", op.operands, batch_group_count=1, **all_attributes(op)
    )


@checks("tf.XlaReduceWindow")
def _check_reduce_window(op: Operation) -> None:
    vectors = "window_dimensions", "window_strides", "base_dilations", "window_dilations"
    _check_constant_shapes(op, op.operands[0].type.rank, *vectors)
    _check_binary(op, "computation")


@shape_rule("tf.XlaReduceWindow")
def _reduce_window_rule(op: Operation, known: Known) -> Shape:
    x, _, window, *steps = op.operands
    if x.type.shape is None:
        return unknown_sizes(window.type.size if window.type.is_static else None)
    return tuple(_positions(x.type.shape, known.ints(window), steps, known))


@checks("tf.XlaSelectAndScatter")
def _check_select_and_scatter(op: Operation) -> None:
    _check_constant_shapes(op, op.operands[0].type.rank, "window_dimensions", "window_strides")
    _check_binary(op, "select")
    results = func.function_type(function_of(op, "select")).results
    if [result.element for result in results] != [i1]:
        raise Invalid("needs its select function to return one boolean")
    _check_binary(op, "scatter")
