"""Reductions, scans, segments, counts and searches."""

import numpy as np
from oracle.cases import cases
from oracle.cases.drawing import (
    SPECIALS,
    f32,
    i32,
    indices,
    operands,
    some_types,
    values,
)


@cases("Sum", "Prod", "Mean", "Max", "Min", "EuclideanNorm")
def reductions(op, rng):
    for dtype in some_types(op, rng):
        axes = rng.permutation(3)[: rng.integers(4)] - 3 * rng.integers(2)
        x = values(rng, (2, 2, 2), dtype, scale=1)
        yield operands(op, x, indices(rng, axes), keep_dims=bool(rng.integers(2)))
    yield operands(op, f32([[1, np.nan], [np.inf, 2]]), i32(1))
    yield operands(op, values(rng, (0, 2)), i32([0]))
    yield operands(op, f32([1]), i32([0, -1]))


@cases("Mean")
def integer_means(op, rng):
    yield operands(op, i32([[2000000000, 2000000000, 1999999997], [-1, -2, -2]]), i32(1))
    yield operands(op, np.full(300, 200, np.uint8), i32(0))


@cases("All", "Any")
def logical_reductions(op, rng):
    for shape in (4, 2), (2, 0):
        yield operands(op, values(rng, shape, bool), i32(-1))


@cases("ArgMax", "ArgMin")
def arg_extremes(op, rng):
    for dtype in some_types(op, rng):
        yield operands(
            op, values(rng, (3, 9), dtype), i32(rng.integers(-2, 2)), output_type=np.dtype(np.int32)
        )
    nan, inf = np.nan, np.inf
    yield operands(
        op, f32([[4, 5.5, nan], [nan, 2, 1], [nan, -inf, -inf], [nan, inf, nan]]), i32(1)
    )
    yield operands(op, f32([]), i32(0))


@cases("Cumsum", "Cumprod", "CumulativeLogsumexp")
def scans(op, rng):
    for dtype in some_types(op, rng, 3):
        exclusive, reverse = values(rng, (2,), bool).tolist()
        yield operands(
            op,
            values(rng, (3, 4), dtype),
            i32(rng.integers(-2, 2)),
            exclusive=exclusive,
            reverse=reverse,
        )
    yield operands(op, f32([-np.inf, -np.inf, 1, np.inf, 2]), i32(0), exclusive=True)


@cases(*(f"UnsortedSegment{kind}" for kind in ("Sum", "Prod", "Max", "Min")))
def unsorted_segments(op, rng):
    for ids, dtype in zip([[3, -1, 3], [[0, 1], [1, 1], [3, 0]]], some_types(op, rng), strict=True):
        yield operands(op, values(rng, (3, 2), dtype), indices(rng, ids), i32(4))
    for last in 1, 3:
        yield operands(op, f32([np.nan, 1, -np.inf]), i32([0, 0, last]), i32(3))


@cases(*(f"Segment{kind}" for kind in ("Sum", "Prod", "Max", "Min", "Mean")))
def sorted_segments(op, rng):
    for dtype in some_types(op, rng):
        yield operands(op, values(rng, (4, 2), dtype), indices(rng, [1, 1, 1, 3]))
    yield operands(op, f32([np.nan, 1, -np.inf]), i32([0, 0, 2]))
    yield operands(op, f32([1, 2, 3]), i32([0, 2, 1]))


@cases(
    *(
        f"SparseSegment{kind}{form}"
        for kind in ("Sum", "Mean", "SqrtN")
        for form in ("", "WithNumSegments", "Grad")
    )
)
def sparse_segments(op, rng):
    size = [i32(5)] if op.endswith(("Segments", "Grad")) else []
    for rows in [3, 0, 0, 1], [3, 0, 9, 1]:
        yield operands(op, values(rng, (4, 2)), i32(rows), i32([0, 0, 0, 3]), *size)


@cases("Bincount", "DenseBincount")
def bincount(op, rng):
    counted = i32(rng.integers(0, 6, (2, 7)))
    yield operands(op, counted, i32(4), values(rng, counted.shape))
    yield operands(op, counted[0], i32(7), np.int64([]))
    yield operands(op, i32([1, -1]), i32(3), f32([]))
    if op == "DenseBincount":
        yield operands(op, counted, i32(5), f32([]), binary_output=True)


@cases("HistogramFixedWidth")
def histogram(op, rng):
    yield operands(op, values(rng, (5, 8)), f32([-2, 3]), i32(4))
    yield operands(op, values(rng, (40,), np.int32), i32([-6, 6]), i32(4))
    yield operands(op, f32([1]), f32([2, 2]), i32(4))


@cases("Bucketize")
def bucketize(op, rng):
    yield operands(op, f32(SPECIALS), boundaries=[-1.0, 0.0, 0.0, 0.75])
    yield operands(op, values(rng, (3, 3), np.int64), boundaries=[-0.5, 2.0])


@cases("LowerBound", "UpperBound")
def bounds(op, rng):
    yield operands(op, np.sort(values(rng, (2, 11), np.int32)), values(rng, (2, 9), np.int32))
    yield operands(op, f32([[-1, 0, 0, 1]]), f32([SPECIALS]), out_type=np.dtype(np.int64))


@cases("TopKV2")
def top_k(op, rng):
    given = [(values(rng, (2, 8), dtype), int(rng.integers(9))) for dtype in some_types(op, rng)]
    for x, k in *given, (f32([np.nan, 4, 5.5]), 1), (f32([-0.0, 0, -0.0]), 3), (f32([1]), 2):
        yield operands(op, x, i32(k))


@cases("ApproxTopK")
def approx_top_k(op, rng):
    x = values(rng, (6, 7)).tolist()  # TensorFlow cannot build this op on an unknown rank.
    yield operands(op, x, k=3, aggregate_to_topk=False)
    yield operands(op, x, k=2)


@cases("NthElement")
def nth_element(op, rng):
    for n, reverse in (1, False), (0, True), (5, False):
        yield operands(op, values(rng, (2, 5)), i32(n), reverse=reverse)


@cases("InTopK", "InTopKV2")
def in_top_k(op, rng):
    predictions = f32([[1, 2, 2, 3], [1, 2, 2, 3], [9, np.nan, 0, 0], [1, 2, 3, 4], [1, 2, 3, 4]])
    for k in 0, 2:
        yield operands(op, predictions, i32([1, 0, 0, 4, -1]), k=k if op == "InTopK" else i32(k))
