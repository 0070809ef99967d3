"""Ops that give a tensor's shape, size or rank."""

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import check_rank, checks, merged
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import scalars
from tfbridge.dialects.tf.replacing import derive, in_place_of, integer_constant
from tfbridge.ir import (
    DenseElements,
    Operation,
    Rewrite,
    Rewriter,
    Type,
    Value,
    canonicalizer,
    folder,
)


def check_shape_vector(op: Operation, measured: Type, result: Value) -> None:
    check_rank(result.type.shape, "a result", 1)
    merged(result.type.shape, (measured.rank,), "a result")
    if measured.rank is None and result.type.is_static:
        op.warn(f"gives {result.type}, though the rank of what it measures is unknown")


def shape_constant(measured: Type | None, result: Value) -> DenseElements | None:
    if measured is None or not measured.is_static:
        return None
    return integer_constant(measured.dims, result)


@checks("tf.Shape", "tf.ShapeN")
def _check_shapes(op: Operation) -> None:
    if len(op.operands) != len(op.results):
        raise Invalid(f"needs a result for each of its {len(op.operands)} operands")
    for operand, result in zip(op.operands, op.results, strict=True):
        check_shape_vector(op, operand.type, result)


@shape_rule("tf.Shape", "tf.ShapeN")
def _shape_vectors(op: Operation, known: Known) -> list[Inferred]:
    return [(operand.type.rank,) for operand in op.operands]


@folder("tf.Shape")
def _static_shape(op: Operation) -> DenseElements | None:
    return shape_constant(op.operands[0].type, op.result)


@canonicalizer("tf.ShapeN")
def _take_out_static_shapes(op: Operation, b: Rewriter) -> Rewrite:
    if len(op.operands) == 1:
        return in_place_of(op, b, "tf.Shape", op.operands)
    folded = list(map(shape_constant, op.operand_types, op.results))
    left = [number for number, shape in enumerate(folded) if shape is None]
    if len(left) == len(folded):
        return None
    values = {
        result: b.value("tf.Const", (), result.type, value=shape)
        for result, shape in zip(op.results, folded, strict=True)
        if shape is not None
    }
    if left:
        operands, results = [op.operands[n] for n in left], [op.results[n] for n in left]
        rest = derive(b, op, "tf.ShapeN", operands, [result.type for result in results])
        values.update(zip(results, rest.results, strict=True))
    return [values[result] for result in op.results]


@checks("tf.Size")
def _check_size(op: Operation) -> None:
    check_rank(op.result.type.shape, "a result", 0)


shape_rule("tf.Size", "tf.Rank")(scalars)


@folder("tf.Size")
def _static_size(op: Operation) -> DenseElements | None:
    measured = op.operands[0].type
    is_known = measured.is_static and op.result.type.rank == 0
    return integer_constant(measured.size, op.result) if is_known else None


@folder("tf.Rank")
def _static_rank(op: Operation) -> DenseElements | None:
    is_scalar = op.result.type.rank == 0
    return integer_constant(op.operands[0].type.rank, op.result) if is_scalar else None
