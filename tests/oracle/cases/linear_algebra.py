import numpy as np
from oracle.cases import cases
from oracle.cases.drawing import f32, i32, normal

SINGULAR = f32([[1, 2], [2, 4]])


def squares(rng):
    for shape, dtype in [
        ((2, 5, 5), "float64"),
        ((4, 4), "complex128"),
        ((1, 1), "float32"),
        ((2, 0, 0), "float32"),
        ((2, 3), "float32"),
    ]:
        yield normal(rng, shape, dtype)


@cases("MatrixInverse", "MatrixDeterminant", "LogMatrixDeterminant", "Lu")
def by_elimination(op, rng):
    for a in (*squares(rng), SINGULAR):
        yield dict(input=a, **({"adjoint": a.ndim == 2} if op == "MatrixInverse" else {}))


@cases("MatrixInverse", "MatrixDeterminant", "LogMatrixDeterminant", "SelfAdjointEigV2")
def with_nan(op, rng):
    yield dict(input=f32([[4, 2], [np.nan, 4]]))


@cases("Cholesky")
def choleskys(op, rng):
    for a in squares(rng):
        yield dict(input=a + 9 * np.eye(*a.shape[-2:], dtype=a.dtype))


def same_lower_triangles(ours, theirs, arguments):
    """Where it fails, TensorFlow leaves the upper triangle unwritten."""
    np.testing.assert_allclose(ours[0], np.tril(theirs[0]), rtol=1e-5)


@cases("Cholesky", compare=same_lower_triangles)
def indefinite(op, rng):
    yield dict(input=f32([[[1, 2], [2, 1]], [[4, 0], [2, 5]], [[1, 1], [1, 1]]]))


@cases("MatrixSolve", "MatrixTriangularSolve")
def solves(op, rng):
    for a in squares(rng):
        yield dict(matrix=a, rhs=normal(rng, (*a.shape[:-1], 3), a.dtype), adjoint=a.ndim == 2)
    if op == "MatrixSolve":
        yield dict(matrix=SINGULAR, rhs=normal(rng, (2, 1)))
    else:
        yield dict(
            matrix=normal(rng, (2, 1, 3, 3), "float64"),
            rhs=normal(rng, (4, 3, 2), "float64"),
            lower=False,
        )
        yield dict(matrix=f32([[1, np.nan], [1, 2]]), rhs=f32([[1], [2]]))


@cases("MatrixSolveLs")
def least_squares(op, rng):
    for shape, dtype, fast in [
        ((2, 5, 3), "float64", True),
        ((2, 4), "complex128", True),
        ((3, 4), "float64", False),
        ((0, 3, 2), "float32", True),
    ]:
        a, b = normal(rng, shape, dtype), normal(rng, (*shape[:-1], 2), dtype)
        yield dict(matrix=a, rhs=b, l2_regularizer=np.float64(0.1), fast=fast)


def rectangles(rng):
    for shape, dtype, full in [
        ((2, 5, 3), "float64", True),
        ((3, 6), "complex128", False),
        ((4, 4), "float32", False),
        ((0, 3, 2), "float32", True),
    ]:
        yield dict(input=normal(rng, shape, dtype), full_matrices=full)


@cases("Qr")
def qrs(op, rng):
    yield from rectangles(rng)
    yield dict(input=f32([[0, 1], [0, 2], [0, 3]]))


def same_up_to_phase(ours, theirs, arguments):
    count = min(arguments["input"].shape[-2:])
    if not arguments.get("compute_v", True) or not arguments.get("compute_uv", True):
        ours, theirs = ours[:1], theirs[:1]  # TensorFlow leaves the others unwritten.
    for got, wanted in zip(ours, theirs, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        tolerance = 1e4 * np.finfo(got.dtype).eps
        np.testing.assert_allclose(abs(got[..., :count]), abs(wanted[..., :count]), atol=tolerance)
    np.testing.assert_allclose(ours[0], theirs[0], atol=tolerance)


@cases("Svd", compare=same_up_to_phase)
def svds(op, rng):
    yield from rectangles(rng)
    yield dict(input=SINGULAR, compute_uv=False)


@cases("SelfAdjointEigV2", compare=same_up_to_phase)
def eigenvalues(op, rng):
    yield from (dict(input=a) for a in squares(rng))
    yield dict(input=SINGULAR, compute_v=False)


@cases("TridiagonalSolve")
def tridiagonal_solves(op, rng):
    for batch, size, dtype, pivots in [
        ((2,), 6, "float64", True),
        ((), 3, "complex128", False),
        ((), 1, "float32", True),
        ((0,), 2, "float32", True),
    ]:
        diagonals, b = normal(rng, (*batch, 3, size), dtype), normal(rng, (*batch, size, 2), dtype)
        yield dict(diagonals=diagonals, rhs=b, partial_pivoting=pivots)
    yield dict(diagonals=f32([[1, 0, 0], [1, 1, 1], [0, 1, 0]]), rhs=normal(rng, (3, 1)))
    for diagonals in [[1, 0, 0], [1, 1, 1], [0, 1, 0]], [[0], [0], [0]], normal(rng, (3, 4)):
        system = dict(diagonals=f32(diagonals), rhs=normal(rng, (len(diagonals[0]), 2)))
        yield dict(system, perturb_singular=True)
    yield dict(system, perturb_singular=True, partial_pivoting=False)


@cases("TridiagonalMatMul")
def tridiagonal_products(op, rng):
    for size, rows, dtype in [(5, 5, "complex128"), (1, 1, "float32"), (3, 4, "float32")]:
        above, main, below = normal(rng, (3, 2, 1, size), dtype)
        yield dict(
            superdiag=above, maindiag=main, subdiag=below, rhs=normal(rng, (2, rows, 3), dtype)
        )


@cases("FFT", "FFT2D", "FFT3D", "IFFT", "IFFT2D", "IFFT3D")
def complex_transforms(op, rng):
    for shape, dtype in [
        ((2, 3, 5, 4), "complex64"),
        ((2, 1, 7), "complex128"),
        ((2, 0, 3), "complex64"),
        ((), "complex64"),
    ]:
        yield dict(input=normal(rng, shape, dtype))


@cases("RFFT", "RFFT2D", "RFFT3D", "IRFFT", "IRFFT2D", "IRFFT3D")
def real_transforms(op, rng):
    rank, inverse = int(op[-2]) if op.endswith("D") else 1, op.startswith("I")
    for batch, lengths, wide in [
        (2, [3, 4, 6], False),
        (1, [2, 3, 5], True),
        (0, [3, 4, 4], False),
        (1, [3, 4, 20], False),
        (1, [3, 4, 10], False),
    ]:
        real, complex_ = ("float64", "complex128") if wide else ("float32", "complex64")
        x = normal(rng, (batch, 3, 4, 6), complex_ if inverse else real)
        result = {"Treal": real} if inverse else {"Tcomplex": complex_}
        yield dict(input=x, fft_length=i32(lengths[-rank:]), **result)
