"""Gathers, scatters, and ops whose shapes depend on values."""

import numpy as np
from oracle.cases import cases
from oracle.cases.drawing import (
    f32,
    i32,
    indices,
    operands,
    some_types,
    values,
)


@cases("Gather")
def gather(op, rng):
    for positions in [[2, 0], [1, 1]], 1, [], [0, 7], [-1]:
        yield operands(op, values(rng, (3, 2)), indices(rng, positions))


@cases("GatherV2")
def gather_v2(op, rng):
    settings = [(0, 0), (-1, 1), (1, -1), (2, 2)]
    for (axis, batch_dims), dtype in zip(settings, some_types(op, rng, 4, "Tparams"), strict=True):
        positions = indices(rng, rng.integers(0, 2, (2, 3)))
        yield operands(
            op, values(rng, (2, 3, 4), dtype), positions, i32(axis), batch_dims=batch_dims
        )
    yield operands(op, f32([1, 2, 3]), i32([0, 7]), i32(0))
    yield operands(op, f32([]), i32([0]), i32(0))


@cases("GatherNd")
def gather_nd(op, rng):
    for shape in (4, 2), (2, 2, 3), (2, 0), (0, 1):
        yield operands(op, values(rng, (2, 3, 4)), indices(rng, rng.integers(0, 2, shape)))
    for policy in "", "IGNORE":
        yield operands(
            op, f32([[1, 2], [3, 4]]), i32([[1, 0], [0, 2], [-1, 0]]), bad_indices_policy=policy
        )


@cases(
    "ScatterNd",
    "ScatterNdNonAliasingAdd",
    *(f"TensorScatter{kind}" for kind in ("Add", "Max", "Min", "Sub", "Update")),
)
def scatters(op, rng):
    def case(x, rows, updates, **attributes):
        given = (i32(rows), updates, i32(x.shape)) if op == "ScatterNd" else (x, i32(rows), updates)
        return operands(op, *given, **attributes)

    for rows, dtype in zip(
        [[[2], [0], [2]], [[[0, 1]], [[2, 3]]]], some_types(op, rng), strict=True
    ):
        *batch, depth = np.shape(rows)
        yield case(values(rng, (3, 4), dtype), rows, values(rng, (*batch, *(3, 4)[depth:]), dtype))
    yield case(f32([np.nan, 1, 2]), [[0], [1]], f32([1, np.nan]))
    for policy in "", "IGNORE":
        yield case(f32([1, 2]), [[1], [2], [-1]], f32([5, 6, 7]), bad_indices_policy=policy)


@cases("SparseToDense")
def sparse_to_dense(op, rng):
    yield operands(op, i32([[0, 2], [1, 0]]), i32([2, 3]), f32([5, 6]), f32(-1))
    yield operands(op, i32(1), i32([3]), i32(5), i32(0))
    for positions, validate in ([2, 0], False), ([2, 0], True), ([0, 3], False):
        yield operands(op, i32(positions), i32([3]), f32(5), f32(0), validate_indices=validate)


@cases("DynamicStitch", "ParallelDynamicStitch")
def stitch(op, rng):
    for last in [[0, 2]], [[0, -2]]:
        places = [i32(3), i32([1]), i32([]), i32(last)]
        yield operands(op, places, [values(rng, (*each.shape, 2)) for each in places])


@cases("DynamicPartition")
def partition(op, rng):
    for partitions in [2, 0, 2], 1, [0, 3, 0]:
        yield operands(op, values(rng, (3, 2)), i32(partitions), num_partitions=3)


@cases("Where")
def where(op, rng):
    for x in values(rng, (3, 4), bool), f32([0, np.nan, 2]), f32([[]]):
        yield operands(op, x)


@cases("Unique", "UniqueWithCounts", "UniqueV2", "UniqueWithCountsV2")
def unique(op, rng):
    no_axis = [i32([])] if op.endswith("V2") else []
    for x in values(rng, (20,), np.int64), f32([np.nan, 0, -0.0, np.nan]), f32([]):
        yield operands(op, x, *no_axis)
    if no_axis:
        yield operands(op, i32(rng.integers(0, 2, (2, 7))), i32([-1]), out_idx=np.dtype(np.int64))


@cases("ListDiff")
def list_diff(op, rng):
    yield operands(op, *values(rng, (2, 9), np.int32))
    yield operands(op, f32([np.nan, 1, 1]), f32([np.nan]))
