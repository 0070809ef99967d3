"""Shapes of the ops on sparse and ragged tensors, as far as their contents do not decide them."""

from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.dimensions import check_rank, leading_size
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import fixed_shapes, shape_of_operand, sizes_in_operand
from tfbridge.dialects.tf.traits import family
from tfbridge.ir import Operation, Shape

_MAKE_SPARSE = """
    SparseAdd SparseConcat SparseSlice SparseCross SparseCrossV2 SparseCrossHashed
    SparseSparseMaximum SparseSparseMinimum SparseReduceSumSparse SparseReduceMaxSparse
    DenseToDenseSetOperation DenseToSparseSetOperation SparseToSparseSetOperation
    RaggedTensorToSparse DeserializeSparse DeserializeManySparse
"""


# Indices, values and, for most, the dense shape.
shape_rule(*family(_MAKE_SPARSE))(fixed_shapes((None, None), (None,), (None,)))
shape_rule("tf.SparseToDense")(sizes_in_operand(1))


@shape_rule("tf.SparseReshape")
def _reshape_rule(op: Operation, known: Known) -> list[Inferred]:
    count, _, rank = map(leading_size, op.operands)
    return [(count, rank), (rank,)]


@shape_rule("tf.SparseReorder")
def _reorder_rule(op: Operation, known: Known) -> list[Inferred]:
    count, rank = leading_size(op.operands[0]), leading_size(op.operands[2])
    return [(count, rank), (count,)]


@shape_rule("tf.SparseFillEmptyRows")
def _fill_empty_rows_rule(op: Operation, known: Known) -> list[Inferred]:
    indices, _, dense_shape, _ = op.operands
    return [(None, leading_size(dense_shape)), (None,), (None,), (leading_size(indices),)]


@shape_rule("tf.SparseSoftmax", *(f"tf.SparseDenseCwise{kind}" for kind in ("Add", "Mul", "Div")))
def _new_values_rule(op: Operation, known: Known) -> Shape:
    return (leading_size(op.operands[0]),)


shape_rule("tf.SparseTensorDenseAdd")(shape_of_operand(3))


@shape_rule("tf.SparseTensorDenseMatMul")
def _dense_matmul_rule(op: Operation, known: Known) -> Shape:
    a = check_rank(known.as_shape(op.operands[2]), "a sparse matrix", 2)
    b = check_rank(op.operands[3].type.shape, "a dense matrix", 2)
    return a[1 if attribute(op, "adjoint_a") else 0], b[0 if attribute(op, "adjoint_b") else 1]
