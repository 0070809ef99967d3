"""XLA's reductions and sorts, which take a function of scalars."""

from collections.abc import Sequence

from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.calls import function_of
from tfbridge.dialects.tf.dimensions import check_rank, checks, common_shape, spell
from tfbridge.dialects.tf.evaluation import constant_array
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import like_each_operand
from tfbridge.dialects.tf.replacing import derive
from tfbridge.ir import DenseArray, Operation, Rewrite, Rewriter, Shape, Value, canonicalizer, i32

shape_rule("tf.XlaSort", "tf.XlaKeyValueSort")(like_each_operand)


def _input_shape(inputs: Sequence[Value]) -> Shape:
    if not inputs:
        raise Invalid("needs one input or more")
    return common_shape((each.type.shape for each in inputs), "each input")


def _check_one_block(op: Operation, name: str) -> None:
    if len(function_of(op, name).regions[0].blocks) != 1:
        raise Invalid(f"needs its {name} function to have a body of one block")


def _inputs_and_initial_values(op: Operation) -> tuple[Sequence[Value], Sequence[Value]]:
    count = op.attributes.get("operandSegmentSizes", [len(op.operands) // 2])[0]
    return op.operands[:count], op.operands[count:]


@checks("tf.XlaVariadicReduce")
def _check_reduce(op: Operation) -> None:
    inputs, _ = _inputs_and_initial_values(op)
    if len({each.type.element for each in inputs}) != 1:
        raise Invalid("needs one input or more, all of one element type")


@checks("tf.XlaVariadicReduceV2")
def _check_reduce_v2(op: Operation) -> None:
    inputs, initial = _inputs_and_initial_values(op)
    shape, axes = _input_shape(inputs), attribute(op, "dimensions_to_reduce")
    if len(initial) != len(inputs):
        raise Invalid(f"has {len(inputs)} inputs, but {len(initial)} initial values")
    for each in initial:
        check_rank(each.type.shape, "initial values", 0)
    if shape is not None and len(axes) > len(shape):
        raise Invalid(f"reduces {len(axes)} dimensions of inputs of shape {spell(shape)}")
    _check_one_block(op, "reducer")


@shape_rule("tf.XlaReduce", "tf.XlaVariadicReduce", "tf.XlaVariadicReduceV2")
def _reduce_rule(op: Operation, known: Known) -> list[Inferred]:
    inputs, _ = _inputs_and_initial_values(op)
    shape, axes = _input_shape(inputs), attribute(op, "dimensions_to_reduce")
    if shape is None:
        return [None] * len(inputs)
    kept = tuple(size for axis, size in enumerate(shape) if axis not in axes)
    if len(kept) + len(axes) != len(shape):
        raise Invalid(f"cannot reduce the dimensions {list(axes)} of {spell(shape)}")
    return [kept] * len(inputs)


@canonicalizer("tf.XlaReduce", "tf.XlaVariadicReduce")
def _reduce_to_v2(op: Operation, b: Rewriter) -> Rewrite:
    kept = {name: attribute(op, name) for name in ("dimensions_to_reduce", "reducer")}
    kept["operandSegmentSizes"] = DenseArray(map(len, _inputs_and_initial_values(op)), i32)
    return derive(b, op, "tf.XlaVariadicReduceV2", op.operands, **kept).results


@checks("tf.XlaVariadicSort")
def _check_sort(op: Operation) -> None:
    *inputs, dimension = op.operands
    _input_shape(inputs)
    if (axis := constant_array(dimension)) is not None:
        check_rank(axis.shape, "a dimension", 0)
    _check_one_block(op, "comparator")


@shape_rule("tf.XlaVariadicSort")
def _sort_rule(op: Operation, known: Known) -> list[Inferred]:
    return [_input_shape(op.operands[:-1])] * (len(op.operands) - 1)
