"""Ops on the diagonals and bands of matrices."""

from tfbridge.dialects.tf.building import constant
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    check_least_rank,
    check_rank,
    checks,
    joined,
    known_int,
    merged,
    spell,
    total,
)
from tfbridge.dialects.tf.forwarding import GRADIENT_MARK
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import like_first_operand
from tfbridge.dialects.tf.replacing import in_place_of
from tfbridge.dialects.tf.types import HandleType, compatible, zero_array
from tfbridge.ir import Operation, Rewrite, Rewriter, Shape, canonicalizer

shape_rule("tf.MatrixBandPart", "tf.MatrixSetDiag", "tf.MatrixSetDiagV2", "tf.MatrixSetDiagV3")(
    like_first_operand
)


@checks("tf.MatrixBandPart")
def _check_band_part(op: Operation) -> None:
    x, lower, upper = op.operands
    if not compatible(x.type, op.result.type):
        raise Invalid(f"has a result of type {op.result.type} for an input of type {x.type}")
    check_least_rank(x.type.shape, "an input", 2)
    check_rank(lower.type.shape, "num_lower", 0)
    check_rank(upper.type.shape, "num_upper", 0)


@shape_rule("tf.Diag")
def _diag_rule(op: Operation, known: Known) -> Shape:
    shape = op.operands[0].type.shape
    check_least_rank(shape, "an input", 1)
    return joined(shape, shape)


@shape_rule("tf.DiagPart")
def _diag_part_rule(op: Operation, known: Known) -> Shape:
    if (shape := op.operands[0].type.shape) is None:
        return None
    if len(shape) % 2:
        raise Invalid(f"needs an input of even rank, but its shape is {spell(shape)}")
    half = len(shape) // 2
    return merged(shape[half:], shape[:half], "the last dimensions")


def _band(op: Operation, known: Known) -> tuple[int, int] | None:
    """The numbers of the lowest and the highest diagonal."""
    if (k := known.ints(op.operands[1]) if len(op.operands) > 1 else [0]) is None:
        return None
    if len(k) not in (1, 2) or k[0] > k[-1]:
        raise Invalid(f"needs one diagonal, or a lower and an upper one, but k is {k}")
    return k[0], k[-1]


@shape_rule("tf.MatrixDiagPart", "tf.MatrixDiagPartV2", "tf.MatrixDiagPartV3")
def _matrix_diag_part_rule(op: Operation, known: Known) -> Shape:
    shape, band = op.operands[0].type.shape, _band(op, known)
    check_least_rank(shape, "an input", 2)
    if shape is None or band is None:
        return None
    (low, high), (*batch, rows, columns) = band, shape
    longest = None
    if rows is not None and columns is not None:
        if any(k and not -rows < k < columns for k in band):
            raise Invalid(f"asks for diagonals {low} to {high} of a matrix of {rows} by {columns}")
        longest = min(rows + min(high, 0), columns - max(low, 0))
    return (*batch, longest) if low == high else (*batch, high - low + 1, longest)


@shape_rule("tf.MatrixDiag", "tf.MatrixDiagV2", "tf.MatrixDiagV3")
def _matrix_diag_rule(op: Operation, known: Known) -> Shape:
    shape, band = op.operands[0].type.shape, _band(op, known)
    if shape is None or band is None:
        return None
    low, high = band
    check_least_rank(shape, "diagonals", own := 1 if low == high else 2)
    rows, columns = [known_int(known, size) for size in op.operands[2:4]] or (-1, -1)
    fewest = total([shape[-1], -min(high, 0)]), total([shape[-1], max(low, 0)])
    if rows == columns == -1:
        rows = columns = total([shape[-1], max(-min(high, 0), max(low, 0))])
    elif rows is not None and columns is not None:
        rows, columns = fewest[0] if rows == -1 else rows, fewest[1] if columns == -1 else columns
    else:
        rows, columns = (None if size == -1 else size for size in (rows, columns))
    if any(size is not None and size < 0 for size in (rows, columns)):
        raise Invalid(f"asks for a matrix of {rows} by {columns}")
    return (*shape[:-own], rows, columns)


@canonicalizer("tf.MatrixDiag")
def _matrix_diag_to_v3(op: Operation, b: Rewriter) -> Rewrite:
    (diagonal,), element = op.operands, op.result.type.element
    if isinstance(element, HandleType):
        return None
    k, rows, columns = (constant(b, each) for each in (0, -1, -1))
    operands = [diagonal, k, rows, columns, constant(b, zero_array(element.dtype), element)]
    return in_place_of(op, b, "tf.MatrixDiagV3", operands, align="RIGHT_LEFT")


@canonicalizer("tf.MatrixSetDiag")
def _matrix_set_diag_to_v3(op: Operation, b: Rewriter) -> Rewrite:
    operands = [*op.operands, constant(b, 0)]
    return in_place_of(op, b, "tf.MatrixSetDiagV3", operands, align="RIGHT_LEFT")


@canonicalizer("tf.MatrixSetDiagV2")
def _matrix_set_diag_v2_to_v3(op: Operation, b: Rewriter) -> Rewrite:
    if GRADIENT_MARK in op.attributes:
        return b.decline("the later version has another gradient")
    return in_place_of(op, b, "tf.MatrixSetDiagV3", op.operands, align="LEFT_LEFT")
