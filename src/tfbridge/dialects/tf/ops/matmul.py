"""Matrix products and Einsum."""

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.arguments import all_attributes, attribute
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    Dims,
    batched_shape,
    broadcast,
    checks,
    merged_size,
    operand_shape,
)
from tfbridge.dialects.tf.einsum import einsum_shape
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.replacing import in_place_of
from tfbridge.ir import ComplexType, Operation, Rewrite, Rewriter, Shape, canonicalizer
from tfbridge.ir.types import shapes_compatible


def _oriented(matrix: Dims, transposed: bool) -> Dims:
    return (matrix[-1], matrix[-2]) if transposed else matrix[-2:]


def _product(x: Dims, y: Dims) -> Dims:
    merged_size(x[1], y[0], "the inner dimensions of its matrices")
    return x[0], y[1]


@shape_rule("tf.MatMul", "tf.SparseMatMul", "tf._FusedMatMul")
def _matmul_shape(op: Operation, known: Known) -> Shape:
    return _product(
        _oriented(operand_shape(op, 0, 2), attribute(op, "transpose_a")),
        _oriented(operand_shape(op, 1, 2), attribute(op, "transpose_b")),
    )


def _batches_and_matrices(op: Operation) -> tuple[Shape, Dims, Dims] | None:
    x, y = batched_shape(op, 0, 2), batched_shape(op, 1, 2)
    if x is None or y is None:
        return None
    if op.name == "tf.BatchMatMul":
        for sizes in zip(x[:-2], y[:-2], strict=False):  # tf-opt lets the ranks differ.
            merged_size(*sizes, "the batch dimensions of its operands")
    batch = broadcast(x[:-2], y[:-2])
    return batch, _oriented(x, attribute(op, "adj_x")), _oriented(y, attribute(op, "adj_y"))


@shape_rule(*traits.BATCH_MATMUL)
def _batch_matmul_shape(op: Operation, known: Known) -> Shape:
    if (parts := _batches_and_matrices(op)) is None:
        return None
    batch, x, y = parts
    return (*(batch or ()), *_product(x, y))


@checks("tf.BatchMatMul", "tf.BatchMatMulV2")
def _verify_batch_matmul(op: Operation) -> None:
    if (parts := _batches_and_matrices(op)) is not None:
        batch, x, y = parts
        expected = op.result.type.with_shape((*(batch or ()), x[0], y[1]))
        if not shapes_compatible(expected.shape, op.result.type.shape):
            raise Invalid(f"gives a {expected}, but has the result {op.result.type}")


@canonicalizer("tf.BatchMatMul", "tf.BatchMatMulV2")
def _simplify_batch_matmul(op: Operation, b: Rewriter) -> Rewrite:
    adj_x, adj_y = attribute(op, "adj_x"), attribute(op, "adj_y")
    conjugates = (adj_x or adj_y) and isinstance(op.result.type.element, ComplexType)
    if all(type.rank == 2 for type in op.operand_types) and not conjugates:
        name, attributes = "tf.MatMul", {"transpose_a": adj_x, "transpose_b": adj_y}
        attributes |= {"grad_a": attribute(op, "grad_x"), "grad_b": attribute(op, "grad_y")}
    elif op.name == "tf.BatchMatMul" and all(type.is_static for type in op.operand_types):
        name, attributes = "tf.BatchMatMulV2", all_attributes(op)
    else:
        return None
    return in_place_of(op, b, name, op.operands, **attributes)


@checks("tf.Einsum")
def _verify_einsum(op: Operation) -> None:
    if len(op.operands) not in (1, 2):
        raise Invalid(f"takes one or two operands, but has {len(op.operands)}")


@shape_rule("tf.Einsum")
def _einsum_shape(op: Operation, known: Known) -> Shape:
    return einsum_shape(attribute(op, "equation"), [type.shape for type in op.operand_types])
