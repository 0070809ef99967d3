"""Decompositions, solvers and Fourier transforms."""

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    Dims,
    batched_shape,
    broadcast,
    checks,
    merged,
    merged_size,
)
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.traits import family
from tfbridge.ir import Dim, Operation, Shape

_FFT_RANKS = {"": 1, "2D": 2, "3D": 3}
_LARGEST_QR_SIDE = 2**31 - 1


def _matrices(op: Operation, operand: int = 0) -> tuple[Shape, Dim, Dim]:
    """The batch dimensions, the rows and the columns of an operand."""
    shape = batched_shape(op, operand, 2)
    return (None, None, None) if shape is None else (shape[:-2], shape[-2], shape[-1])


def _squares(op: Operation) -> tuple[Shape, Dim]:
    batch, rows, columns = _matrices(op)
    return batch, merged_size(rows, columns, "the sides of its matrices")


def _batched(batch: Shape, *parts: Dims) -> list[Shape]:
    return [None if batch is None else (*batch, *part) for part in parts]


def _smaller(first: Dim, second: Dim) -> Dim:
    return None if first is None or second is None else min(first, second)


@shape_rule(
    *family("Cholesky CholeskyGrad MatrixExponential MatrixInverse MatrixLogarithm"),
    "tf.MatrixSquareRoot",
)
def _square_shape(op: Operation, known: Known) -> list[Shape]:
    batch, side = _squares(op)
    return _batched(batch, (side, side))


@shape_rule("tf.MatrixDeterminant", "tf.LogMatrixDeterminant")
def _determinant_shape(op: Operation, known: Known) -> list[Shape]:
    return [_squares(op)[0]] * len(op.results)


@shape_rule("tf.Lu")
def _lu_shape(op: Operation, known: Known) -> list[Shape]:
    batch, side = _squares(op)
    return _batched(batch, (side, side), (side,))


@shape_rule("tf.Eig", "tf.SelfAdjointEigV2")
def _eigen_shape(op: Operation, known: Known) -> list[Shape]:
    batch, side = _squares(op)
    values, vectors = _batched(batch, (side,), (side, side))
    return [values, vectors if attribute(op, "compute_v") else (0,)]


@shape_rule("tf.Qr")
def _qr_shape(op: Operation, known: Known) -> list[Shape]:
    batch, rows, columns = _matrices(op)
    inner = rows if attribute(op, "full_matrices") else _smaller(rows, columns)
    return _batched(batch, (rows, inner), (inner, columns))


@checks("tf.Qr")
def _verify_qr(op: Operation) -> None:
    if any((side or 0) > _LARGEST_QR_SIDE for side in _matrices(op)[1:]):
        raise Invalid(f"takes matrices with sides of at most {_LARGEST_QR_SIDE}")


@shape_rule("tf.Svd")
def _svd_shape(op: Operation, known: Known) -> list[Shape]:
    batch, rows, columns = _matrices(op)
    count = _smaller(rows, columns)
    if not attribute(op, "compute_uv"):
        return [*_batched(batch, (count,)), (0,), (0,)]
    if attribute(op, "full_matrices"):
        return _batched(batch, (count,), (rows, rows), (columns, columns))
    return _batched(batch, (count,), (rows, count), (columns, count))


@shape_rule("tf.MatrixSolve", "tf.MatrixSolveLs", "tf.MatrixTriangularSolve")
def _solve_shape(op: Operation, known: Known) -> list[Shape]:
    batch, rows, columns = _matrices(op)
    rhs_batch, rhs_rows, count = _matrices(op, 1)
    rows = merged_size(rows, rhs_rows, "the rows of 'matrix' and of 'rhs'")
    if op.name != "tf.MatrixSolveLs":
        columns = merged_size(rows, columns, "the sides of its matrices")
    if op.name == "tf.MatrixTriangularSolve":
        return _batched(broadcast(batch, rhs_batch), (columns, count))
    return _batched(merged(rhs_batch, batch, "a batch of 'rhs'"), (columns, count))


@shape_rule("tf.TridiagonalMatMul", "tf.TridiagonalSolve")
def _tridiagonal_shape(op: Operation, known: Known) -> Shape:
    return batched_shape(op, -1, 2)


def _fft_rank(op: Operation) -> int:
    return _FFT_RANKS[op.name.partition("FFT")[2]]


@shape_rule(*[f"tf.{stem}{suffix}" for stem in ("FFT", "IFFT") for suffix in _FFT_RANKS])
def _fft_shape(op: Operation, known: Known) -> Shape:
    return batched_shape(op, 0, _fft_rank(op))


@shape_rule(*traits.REAL_FFT)
def _real_fft_shape(op: Operation, known: Known) -> Shape:
    rank, lengths = _fft_rank(op), known.ints(op.operands[1])
    if (shape := batched_shape(op, 0, rank)) is None:
        return None
    if lengths is None:
        return shape[:-rank] + (None,) * rank
    if len(lengths) != rank or min(lengths) < 0:
        raise Invalid(f"needs {rank} entries of 0 or more in 'fft_length', not {lengths}")
    *outer, last = lengths
    is_halved = op.name not in traits.INVERSE_REAL_FFT and last > 0
    return (*shape[:-rank], *outer, last // 2 + 1 if is_halved else last)
