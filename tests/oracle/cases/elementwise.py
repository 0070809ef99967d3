"""Elementwise ops, casts and special functions."""

import numpy as np
from oracle.cases import cases
from oracle.cases.drawing import (
    EVERY_TYPE,
    SPECIALS,
    cpu_types,
    dtype_named,
    f32,
    i32,
    operands,
    some_shape,
    some_types,
    values,
)

_UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Exp Expm1 Floor Inv Invert IsFinite IsInf
IsNan Log Log1p Neg PopulationCount Reciprocal Rint Round Rsqrt Sigmoid Sign Sin Sinh Sqrt Square Tan Tanh
Digamma Erf Erfc Erfinv Lgamma Ndtri ZerosLike OnesLike Conj"""
_BINARY = """Add AddV2 Atan2 BitwiseAnd BitwiseOr BitwiseXor Div DivNoNan Equal FloorDiv FloorMod Greater
GreaterEqual LeftShift Less LessEqual Maximum Minimum Mod Mul MulNoNan NextAfter NotEqual Pow RealDiv
RightShift SquaredDifference Sub TruncateDiv TruncateMod Xdivy Xlog1py Xlogy"""
_BESSEL = [
    f"Bessel{kind.format(n)}"
    for kind in ("I{}", "I{}e", "J{}", "K{}", "K{}e", "Y{}")
    for n in (0, 1)
]


@cases(*_UNARY.split())
def unary(op, rng):
    for dtype in some_types(op, rng):
        yield operands(op, values(rng, some_shape(rng, 0), dtype, scale=1))
    if "float32" in cpu_types(op):
        yield operands(op, f32(SPECIALS))


@cases(*_BESSEL, "Dawsn", "FresnelCos", "FresnelSin", "Spence")
def special(op, rng):
    yield operands(op, np.geomspace(1e-3, 200, 60))
    yield operands(op, f32([-3, -0.5, 0.25, 2, 13, np.nan]))


@cases(*_BINARY.split())
def binary(op, rng):
    for dtype in some_types(op, rng):
        y = values(rng, (3, 1), dtype, scale=1)
        if dtype.kind in "iu":
            y = np.abs(y) if op == "Pow" else y | 1
        yield operands(op, values(rng, (2, 1, 4), dtype), y)
    if "float32" in cpu_types(op) and op != "NextAfter":
        yield operands(op, f32(SPECIALS), f32(SPECIALS)[:, None])


@cases("Div", "FloorDiv", "FloorMod", "Mod", "TruncateDiv", "TruncateMod", "Pow")
def integer_extremes(op, rng):
    if not op.startswith("Truncate"):  # There TensorFlow reports an internal error.
        yield operands(op, i32([5, 6]), i32([0, -1]))
    yield operands(
        op, i32([-(2**31), 2**31 - 1, -7, 3, 2]), i32([1 if op == "Pow" else -1, 2, 3, 70, 64])
    )


@cases("LeftShift", "RightShift")
def long_shifts(op, rng):
    yield operands(op, np.int8([[-77], [77]]), np.int8([-1, 0, 7, 8, 100]))


@cases("Equal", "NotEqual", "AddV2")
def incompatible_shapes(op, rng):
    lenient = {} if op == "AddV2" else {"incompatible_shape_error": False}
    yield operands(op, f32([1, 2]), f32([1, 2, 3]), **lenient)


@cases("LogicalAnd", "LogicalOr", "LogicalNot")
def logical(op, rng):
    given = [values(rng, shape, bool) for shape in ((3, 4), (4,))]
    yield operands(op, *given[: 1 if op == "LogicalNot" else 2])


@cases("InvGrad", "ReciprocalGrad", "RsqrtGrad", "SigmoidGrad", "SqrtGrad", "TanhGrad")
def gradients(op, rng):
    for dtype in some_types(op, rng):
        yield operands(op, *values(rng, (2, 3, 4), dtype))
    yield operands(op, f32([0, np.inf, 2]), f32([0, 0, 0]))


@cases("Igamma", "Igammac", "IgammaGradA", "RandomGammaGrad", "Zeta", "Polygamma")
def gamma_family(op, rng):
    a, x = rng.uniform(0.1, 6, (2, 8))
    yield operands(op, np.floor(a) if op == "Polygamma" else a + (op == "Zeta"), x)
    edges = f32([-1, 0, 0.5, 1, 2, 3, np.nan])
    yield operands(op, edges[:, None], edges)


@cases("Betainc")
def betainc(op, rng):
    yield operands(op, rng.uniform(0.1, 9, 8), np.array(2.5), rng.uniform(0, 1, 8))
    yield operands(
        op, f32([0, 1, 1, 1, -1, 2]), f32([1, 0, 1, 1, 1, 2]), f32([0.5, 0.5, 0, 2, 0.5, 1])
    )


@cases("ApproximateEqual")
def approximate_equal(op, rng):
    yield operands(op, f32([1, 1, 1, np.nan]), f32([1.25, 1.5, 2, np.nan]), tolerance=0.5)


@cases("AddN")
def add_n(op, rng):
    for dtype in some_types(op, rng):
        yield operands(op, list(values(rng, (3, 2, 2), dtype)))
    yield operands(op, [f32([1, 2]), f32([1])])


@cases("ClipByValue")
def clip_by_value(op, rng):
    for dtype in some_types(op, rng):
        if dtype.kind != "c":
            yield operands(op, values(rng, (8,), dtype), np.array(1, dtype), np.full(8, 4, dtype))
    yield operands(op, f32([np.nan, 1, 5]), f32([3, np.nan, 3]), f32([2, 2, 2]))
    yield operands(op, np.complex64([-2 + 9j, 2 - 1j]), np.complex64(0), np.complex64(3 + 4j))


@cases("Select", "SelectV2")
def select(op, rng):
    for shape, dtype in zip([(), (3,), (3, 3), (1, 3)], some_types(op, rng, 4), strict=True):
        yield operands(op, values(rng, shape, bool), *values(rng, (2, 3, 3), dtype))


@cases("CheckNumerics", "CheckNumericsV2")
def check_numerics(op, rng):
    for last in (1, np.nan, -np.inf):
        yield operands(op, f32([0, last]), message="in {x}")


@cases("Cast")
def cast(op, rng):
    for source, target in rng.choice(EVERY_TYPE, (8, 2)):
        x = values(rng, (6,), dtype_named(source))
        yield operands(
            op, np.abs(x).astype(x.dtype) if target[0] == "u" else x, DstT=dtype_named(target)
        )
    yield operands(op, np.complex64([1j, 0, 1]), DstT=np.dtype(bool))


def _same_bits(ours, theirs, arguments):
    assert [(x.dtype, x.shape, x.tobytes()) for x in ours] == [
        (x.dtype, x.shape, x.tobytes()) for x in theirs
    ]


@cases("Cast", compare=_same_bits)
def truncating_cast(op, rng):
    for source, target in (
        ("float32", "bfloat16"),
        ("float64", "float32"),
        ("complex128", "complex64"),
    ):
        yield operands(op, values(rng, (9,), source), DstT=dtype_named(target), Truncate=True)


@cases("Bitcast", compare=_same_bits)
def bitcast(op, rng):
    for shape, source, target in [
        ((3,), "float32", "uint8"),
        ((0, 2), "int32", "int64"),
        ((2,), "complex64", "int64"),
        ((3, 2), "float64", "complex128"),
        ((), "complex128", "int16"),
        ((3,), "int8", "int32"),
    ]:
        yield operands(op, values(rng, shape, source), type=np.dtype(target))


@cases("ToBool")
def to_bool(op, rng):
    for x in f32(0), i32(2), f32([0]), f32([]):
        yield operands(op, x)


@cases("Real", "Imag", "Angle", "ComplexAbs", "Complex")
def complex_parts(op, rng):
    for whole, part in (
        map(np.dtype, ("complex64", "float32")),
        map(np.dtype, ("complex128", "float64")),
    ):
        if op == "Complex":
            yield operands(op, values(rng, (2, 1), part), values(rng, (3,), part), Tout=whole)
        else:
            yield operands(op, values(rng, (5,), whole), Tout=part)
