"""Tensor lists: values of variant type, whose subtype is the type of an element."""

from tfbridge.dialects.tf.arguments import attribute, named_operands
from tfbridge.dialects.tf.dimensions import (
    after,
    check_least_rank,
    check_rank,
    checks,
    joined,
    leading_size,
    merged,
)
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import held_shape, scalars, stated_shape
from tfbridge.dialects.tf.ops.state.variables import check_one_subtype
from tfbridge.dialects.tf.replacing import derive
from tfbridge.dialects.tf.types import VariantType, subtype, without_ref
from tfbridge.ir import Operation, Rewrite, Rewriter, Shape, TensorType, Type, canonicalizer

_EMPTY_LISTS = ("tf.EmptyTensorList", "tf.TensorListReserve")

shape_rule("tf.TensorListLength")(scalars)


def _list_of(shape: Shape, element: Type) -> Type:
    return TensorType((), VariantType((TensorType(shape, without_ref(element)),)))


@checks(*_EMPTY_LISTS)
def _check_empty_list(op: Operation) -> None:
    element_shape, count = op.operands
    check_one_subtype(op.result)
    check_rank(element_shape.type.shape, "an element shape", 0, 1)
    check_rank(count.type.shape, "a number of elements", 0)


@checks("tf.TensorListStack")
def _check_stack(op: Operation) -> None:
    check_rank(op.operands[1].type.shape, "an element shape", 0, 1)


@shape_rule(*_EMPTY_LISTS)
def _empty_list_rule(op: Operation, known: Known) -> Inferred:
    held = subtype(op.result.type)
    return () if held is None else _list_of(known.as_shape(op.operands[0]), held.element)


@shape_rule("tf.TensorListFromTensor", "tf.TensorListScatter", "tf.TensorListScatterV2")
def _list_from_rows_rule(op: Operation, known: Known) -> Inferred:
    rows, shape = op.operands[0].type, known.as_shape(named_operands(op)["element_shape"])
    check_least_rank(rows.shape, "a tensor", 1)
    # Later writes need only fit the stated shape, so the rows say nothing about the list.
    merged(after(rows.shape, 1), shape, "rows")
    return _list_of(shape, rows.element)


@shape_rule("tf.TensorListSplit")
def _list_split_rule(op: Operation, known: Known) -> Inferred:
    return _list_of(known.as_shape(op.operands[1]), op.operands[0].type.element)


@shape_rule("tf.TensorListSetItem", "tf.TensorListPushBack", "tf.TensorListResize")
@shape_rule("tf.TensorListScatterIntoExistingList")
def _same_list_rule(op: Operation, known: Known) -> Inferred:
    return op.operands[0].type.with_shape(())


@shape_rule("tf.TensorListGetItem")
def _element_shape(op: Operation, known: Known) -> Shape:
    """What the list's type and the op's own `element_shape` say together."""
    operand = named_operands(op).get("element_shape")
    stated = known.as_shape(operand) if operand else stated_shape(op, "element_shape")
    return merged(held_shape(op.operands[0]), stated, "elements")


@shape_rule("tf.TensorListPopBack")
def _pop_back_rule(op: Operation, known: Known) -> list[Inferred]:
    return [_same_list_rule(op, known), _element_shape(op, known)]


@shape_rule("tf.TensorListStack")
def _stack_rule(op: Operation, known: Known) -> Shape:
    count = attribute(op, "num_elements")
    return joined((count if count >= 0 else None,), _element_shape(op, known))


@shape_rule("tf.TensorListGather")
def _gather_rule(op: Operation, known: Known) -> Shape:
    return joined((leading_size(op.operands[1]),), _element_shape(op, known))


@shape_rule("tf.TensorListConcat", "tf.TensorListConcatV2")
def _concat_rule(op: Operation, known: Known) -> list[Inferred]:
    return [joined((None,), after(_element_shape(op, known), 1)), (None,)]


@shape_rule("tf.TensorListElementShape")
def _element_shape_rule(op: Operation, known: Known) -> Shape:
    """An unknown rank is given as the scalar -1."""
    shape = held_shape(op.operands[0])
    return None if shape is None else (len(shape),)


@canonicalizer("tf.TensorListFromTensor")
def _read_rows_of_source(op: Operation, b: Rewriter) -> Rewrite:
    """A list that is only read by index need not exist."""
    reads = op.users
    if not reads or any(read.name != "tf.TensorListGetItem" for read in reads):
        return None
    for read in reads:
        b.move_before(read)
        read.replace(derive(b, read, "tf.Gather", [op.operands[0], read.operands[1]]).results)
    return True
