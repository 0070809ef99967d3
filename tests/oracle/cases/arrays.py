"""Ops that move elements about: shapes, joins, slices, pads and fills."""

import numpy as np
from oracle.cases import cases
from oracle.cases.drawing import (
    f32,
    i32,
    indices,
    operands,
    some_shape,
    some_types,
    values,
)


def _tensors(op, rng, least_rank=1, most_rank=3):
    """Two of random type and shape, and one that is empty."""
    for dtype in some_types(op, rng):
        yield values(rng, some_shape(rng, least_rank, most_rank), dtype)
    yield values(rng, (*some_shape(rng, max(least_rank - 1, 0), most_rank - 1), 0))


def _axis(rng, rank):
    return int(rng.integers(-rank, rank))


@cases(
    "Identity",
    "Snapshot",
    "DeepCopy",
    "GuaranteeConst",
    "DebugGradientIdentity",
    "PreventGradient",
    "StopGradient",
    "Shape",
    "Size",
    "Rank",
)
def one_operand(op, rng):
    for dtype in some_types(op, rng):
        yield operands(op, values(rng, some_shape(rng, 0), dtype))


@cases("IdentityN", "ShapeN")
def lists(op, rng):
    yield operands(op, [f32([1, 2]), f32(3), f32([[]])])


@cases("EnsureShape", "PlaceholderWithDefault")
def stated_shapes(op, rng):
    yield operands(op, f32([[1, 2]]), shape=[None, 2])
    if op == "EnsureShape":
        yield operands(op, f32([[1, 2]]), shape=[2, None])


@cases("Reshape")
def reshape(op, rng):
    for shape, wanted in (
        ((2, 6), [3, -1, 2]),
        ((0, 6), [0, -1, 2]),
        ((0, 6), [-1, 2]),
        ((1,), []),
        ((2, 3), [4, -1]),
    ):
        yield operands(op, values(rng, shape), indices(rng, wanted))


@cases("ExpandDims")
def expand_dims(op, rng):
    for x in _tensors(op, rng):
        yield operands(op, x, indices(rng, _axis(rng, x.ndim + 1)))
    yield operands(op, f32([1]), i32(2))


@cases("Squeeze")
def squeeze(op, rng):
    for axis in [], [-1], [0, -3], [1]:
        yield operands(op, values(rng, (1, 3, 1)), axis=axis)


@cases("Transpose", "ConjugateTranspose")
def transpose(op, rng):
    for x in *_tensors(op, rng), values(rng, (2, 3), np.complex64):
        yield operands(op, x, indices(rng, rng.permutation(x.ndim)))
    yield operands(op, f32([[1]]), i32([0, 0]))


@cases("InvertPermutation")
def invert_permutation(op, rng):
    for x in rng.permutation(6), [], [0, 0], [0, 2]:
        yield operands(op, indices(rng, x))


@cases("BroadcastTo")
def broadcast_to(op, rng):
    for shape in [2, 3, 4], [3, 0], [1, 1]:
        yield operands(op, values(rng, (3, 1)), indices(rng, shape))


@cases("BroadcastArgs", "BroadcastGradientArgs")
def broadcast_args(op, rng):
    for first, second in ([2, 1, 1], [1, 0]), ([1, 3], [1, 3]), ([], [1]), ([2], [3]):
        yield operands(op, i32(first), i32(second))


@cases("UnravelIndex")
def unravel_index(op, rng):
    for flat in [0, 7, 23], 5, [24]:
        yield operands(op, i32(flat), i32([2, 3, 4]))


@cases("Concat", "ConcatV2")
def concat(op, rng):
    joins = [([x, x], _axis(rng, x.ndim)) for x in _tensors(op, rng)]
    for parts, axis in *joins, ([f32([[1]]), f32([[1, 2]])], 0):
        yield operands(op, *[parts, i32(axis)][:: 1 if op == "ConcatV2" else -1])


@cases("ParallelConcat")
def parallel_concat(op, rng):
    yield operands(op, values(rng, (3, 1, 2)).tolist(), shape=[3, 2])


@cases("ConcatOffset")
def concat_offset(op, rng):
    for axis in -1, 0:
        yield operands(op, i32(axis), [i32([2, 3]), i32([2, 0]), i32([2, 5])])


@cases("Pack")
def pack(op, rng):
    for x in _tensors(op, rng, 0):
        yield operands(op, [x, x], axis=_axis(rng, x.ndim + 1))
    yield operands(op, [f32([1]), f32(1)])


@cases("Unpack")
def unpack(op, rng):
    for x in _tensors(op, rng, 2):
        yield operands(op, x, num=x.shape[-2], axis=-2)
    yield operands(op, f32([1, 2]), num=3)


@cases("Split")
def split(op, rng):
    for shape, axis, parts in ((2, 6), -1, 3), ((0, 2), 0, 2), ((5,), 0, 2):
        yield operands(op, i32(axis), values(rng, shape), num_split=parts)


@cases("SplitV")
def split_v(op, rng):
    for parts in [2, 0, 4], [1, -1], [-1, -1], [7, -1]:
        yield operands(op, values(rng, (2, 6)), indices(rng, parts), i32(-1), num_split=len(parts))


@cases("Slice")
def slices(op, rng):
    for begin, size in ([1, 2], [2, 2]), ([3, 1], [0, -1]), ([2, 0], [2, 1]), ([-1, 0], [1, 1]):
        yield operands(op, values(rng, (3, 4)), i32(begin), i32(size))


def _strided(rng):
    """Bounds and masks, with the same subscript in NumPy's terms."""
    begin, end = rng.integers(-3, 3, 3).tolist(), rng.integers(-6, 7, 3).tolist()
    kinds = rng.choice(["range", "range", "range", "new_axis", "shrink_axis"], 3).tolist()
    if rng.random() < 0.3:
        kinds[rng.integers(3)] = "ellipsis"
    strides = [1 if kind == "shrink_axis" else int(rng.choice([-2, -1, 1, 3])) for kind in kinds]
    masks = {
        f"{name}_mask": sum(1 << n for n in range(3) if kinds[n] == name)
        for name in ("ellipsis", "new_axis", "shrink_axis")
    }
    masks |= {"begin_mask": int(rng.integers(8)), "end_mask": int(rng.integers(8))}
    starts = [None if masks["begin_mask"] >> n & 1 else begin[n] for n in range(3)]
    stops = [None if masks["end_mask"] >> n & 1 else end[n] for n in range(3)]
    subscript = tuple(
        {"ellipsis": ..., "new_axis": None, "shrink_axis": begin[n]}.get(
            kind, slice(starts[n], stops[n], strides[n])
        )
        for n, kind in enumerate(kinds)
    )
    return (i32(begin), i32(end), i32(strides)), masks, subscript


@cases("StridedSlice", "StridedSliceGrad", "TensorStridedSliceUpdate")
def strided_slices(op, rng):
    for dtype in some_types(op, rng, 5):
        x, (bounds, masks, subscript) = values(rng, (4, 3, 5), dtype), _strided(rng)
        written = [] if op == "StridedSlice" else [values(rng, x[subscript].shape, dtype)]
        yield operands(
            op, i32(x.shape) if op == "StridedSliceGrad" else x, *bounds, *written, **masks
        )


@cases("Pad", "PadV2")
def pad(op, rng):
    for x in _tensors(op, rng):
        value = [values(rng, (), x.dtype)] if op == "PadV2" else []
        yield operands(op, x, indices(rng, rng.integers(0, 3, (x.ndim, 2))), *value)
    yield operands(op, f32([1]), i32([[-1, 1]]), *[f32(0)] * (op == "PadV2"))


@cases("MirrorPad", "MirrorPadGrad")
def mirror_pad(op, rng):
    shape = (2, 3) if op == "MirrorPad" else (3, 8)
    for mode in "REFLECT", "SYMMETRIC":
        yield operands(op, values(rng, shape), i32([[0, 1], [2, 3]]), mode=mode)
        yield operands(op, values(rng, shape, np.int32), i32([[1, 0], [2, 2]]), mode=mode)


@cases("Tile")
def tile(op, rng):
    for x in _tensors(op, rng):
        yield operands(op, x, indices(rng, rng.integers(0, 4, x.ndim)))


@cases("Reverse", "ReverseV2")
def reverse(op, rng):
    for x in _tensors(op, rng):
        chosen = values(rng, (x.ndim,), bool)
        yield operands(op, x, chosen if op == "Reverse" else i32(np.flatnonzero(chosen) - x.ndim))


@cases("ReverseSequence")
def reverse_sequence(op, rng):
    for lengths in [0, 4, 2], [1, 5, 1], [-1, 1, 1]:
        yield operands(op, values(rng, (4, 2, 3)), indices(rng, lengths), seq_dim=0, batch_dim=2)


@cases("Roll")
def roll(op, rng):
    for x in _tensors(op, rng):
        yield operands(
            op, x, indices(rng, rng.integers(-9, 9, 3)), i32([_axis(rng, x.ndim) for _ in range(3)])
        )


@cases("SpaceToBatch", "SpaceToBatchND", "BatchToSpace", "BatchToSpaceND")
def space_and_batch(op, rng):
    for shape in (4, 3, 2, 2), (0, 1, 4, 1), (3, 2, 2, 1):
        x, margins = values(rng, shape), i32([[1, 0], [0, 2]])
        yield (
            operands(op, x, [2, 2], margins)
            if op.endswith("ND")
            else operands(op, x, margins, block_size=2)
        )


@cases("SpaceToDepth", "DepthToSpace")
def space_and_depth(op, rng):
    for shape in (2, 4, 2, 8), (0, 2, 2, 4), (1, 3, 2, 3):
        yield operands(op, values(rng, shape), block_size=2)


@cases("Fill")
def fill(op, rng):
    for dims, dtype in zip([[2, 3], [], [0], [-1]], some_types(op, rng, 4), strict=True):
        yield operands(op, i32(dims), values(rng, (), dtype))


@cases("Empty")
def empty(op, rng):
    yield operands(op, i32([2, 3]), dtype=np.dtype(np.int64), init=True)


@cases("FakeParam")
def fake_param(op, rng):
    """Only an empty one has known contents."""
    yield {"dtype": np.dtype(np.float32), "shape": [None, 2]}


@cases("Range")
def ranges(op, rng):
    for bounds in (
        i32([9, -2, -3]),
        np.int64([2, 2, 1]),
        f32([0, 0.9, 0.3]),
        np.float64([1, -1, -0.1]),
        i32([1, 0, 1]),
        i32([0, 1, 0]),
    ):
        yield operands(op, *bounds)


@cases("LinSpace")
def lin_space(op, rng):
    for num in 5, 1, 0:
        yield operands(op, f32(-1), f32(2.5), i32(num))


@cases("OneHot")
def one_hot(op, rng):
    for axis, dtype in zip([-1, 0, 1], some_types(op, rng, 3), strict=True):
        yield operands(
            op,
            indices(rng, rng.integers(-1, 5, (2, 3))),
            i32(4),
            *values(rng, (2,), dtype),
            axis=axis,
        )


@cases("Diag", "DiagPart", "MatrixDiag", "MatrixDiagPart")
def main_diagonals(op, rng):
    for shape in (2, 3, 2, 3), (0, 0), (2, 3), (2,):
        yield operands(op, values(rng, shape))


@cases("MatrixSetDiag")
def set_main_diagonal(op, rng):
    for length in 2, 3:
        yield operands(op, values(rng, (4, 2, 3)), values(rng, (4, length)))


@cases(
    *(f"Matrix{kind}V{version}" for kind in ("Diag", "DiagPart", "SetDiag") for version in (2, 3))
)
def bands(op, rng):
    aligns = rng.permutation(["LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT"]).tolist()
    for align, (k, packed) in zip(
        aligns, [([-2, 3], (6, 3)), ([2], (2,)), ([-2, -1], (2, 2)), ([1, 0], (2, 3))], strict=True
    ):
        x, packed = values(rng, (2, 3, 4)), values(rng, (2, *packed))
        attributes = {"align": align} if op.endswith("V3") else {}
        if "Set" in op:
            yield operands(op, x, packed, i32(k), **attributes)
        elif "Part" in op:
            yield operands(op, x, i32(k), f32(9), **attributes)
        else:
            yield operands(
                op,
                packed,
                i32(k),
                i32(rng.choice([-1, 3])),
                i32(rng.choice([-1, 4])),
                f32(9),
                **attributes,
            )


@cases("MatrixBandPart")
def band_part(op, rng):
    for limits in [1, 0], [-1, 2], [0, -1], [4, 0]:
        yield operands(op, values(rng, (2, 3, 4)), *indices(rng, limits))
