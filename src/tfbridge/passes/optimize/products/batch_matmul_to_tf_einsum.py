"""Raising of batched products; `einsum.py` goes the other way."""

from tfbridge.dialects import tf
from tfbridge.dialects.tf.replacing import in_place_of
from tfbridge.ir import Operation, Rewrite, Rewriter, apply_patterns, function_pass, pattern_set
from tfbridge.passes.optimize.products.adjoints import conjugated_operands

_patterns = pattern_set()


@function_pass("tf-batch-matmul-to-tf-einsum")
def batch_matmul_to_einsum(function: Operation) -> None:
    """Writes BatchMatMul and BatchMatMulV2 as Einsum."""
    apply_patterns(function, _patterns, top_down=False)


@_patterns("tf.BatchMatMul", "tf.BatchMatMulV2")
def _to_einsum(op: Operation, b: Rewriter) -> Rewrite:
    if any((x.type.rank or 0) < 2 for x in op.operands):
        return b.decline("an operand is not known to hold matrices")
    left = "km" if tf.attribute(op, "adj_x") else "mk"
    right = "nk" if tf.attribute(op, "adj_y") else "kn"
    equation = f"...{left},...{right}->...mn"
    return in_place_of(op, b, "tf.Einsum", conjugated_operands(op, b), equation=equation)
