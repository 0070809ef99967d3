"""Ops on plain tensors that also have a form for the host, and array ops on strings."""

import itertools

import numpy as np
import tensorflow as tf
from oracle.cases.drawing import f32, i32, operands, values
from oracle.host_cases import cases
from oracle.host_cases.text import texts
from support.host import strings


@cases("Unique", "UniqueWithCounts")
def unique(op, rng):
    for x in (
        texts(rng, (40,), longest=2),
        f32([np.nan, 0, -0.0, np.nan, 1, 0]),
        i32([]),
        i32([[1]]),
    ):
        yield operands(op, x, out_idx=tf.int64)


@cases("UniqueV2", "UniqueWithCountsV2")
def unique_slices(op, rng):
    for axis in [0], [-2], [], [3]:
        yield operands(op, i32(rng.integers(0, 2, (7, 6, 1))), i32(axis))
    yield operands(op, texts(rng, (9,), longest=2), i32([]))


_WORDS = strings(list("abcdefghijkl")).reshape(3, 4)
_ON_STRINGS = {
    "Add": [_WORDS, _WORDS[0, 0, ...]],
    "BroadcastTo": [_WORDS[0], i32([2, 4])],
    "ConcatV2": [[_WORDS, _WORDS], i32(1)],
    "Equal": [_WORDS, _WORDS[1]],
    "NotEqual": [_WORDS, _WORDS[1, 1, ...]],
    "Fill": [i32([2, 2]), _WORDS[0, 0, ...]],
    "GatherNd": [_WORDS, i32([2, 1])],
    "GatherV2": [_WORDS[0], i32(2), i32(0)],
    "GuaranteeConst": [_WORDS],
    "ListDiff": [_WORDS[0], _WORDS[:, 1]],
    "OneHot": [i32([0, 2, -1]), i32(3), strings("on"), strings("off")],
    "Pack": [[_WORDS[0, 0, ...], _WORDS[0, 1, ...]]],
    "Pad": [_WORDS, i32([[1, 0], [0, 2]])],
    "PadV2": [_WORDS, i32([[1, 0], [0, 2]]), strings("-")],
    "Reverse": [_WORDS, np.array([True, False])],
    "ReverseSequence": [_WORDS, i32([3, 0, 4]), 1],
    "ReverseV2": [_WORDS, i32([1])],
    "Roll": [_WORDS, i32([1, -6, 1]), i32([0, 1, 0])],
    "ScatterNd": [i32([[1], [3], [1]]), _WORDS[:, 0], i32([5])],
    "Select": [np.array([True, False, True]), _WORDS, _WORDS[::-1]],
    "SelectV2": [np.array(True), strings("a"), strings("b")],
    "StridedSlice": [_WORDS[0], i32([1]), i32([2]), i32([1]), 0, 0, 0, 0, 1],
    "TensorScatterUpdate": [_WORDS, i32([[1, 1]]), strings(["x"])],
    "TensorStridedSliceUpdate": [_WORDS, i32([1]), i32([2]), i32([1]), _WORDS[:1]],
    "Tile": [_WORDS, i32([2, 1])],
    "Unpack": [_WORDS[0], 4],
    "ZerosLike": [_WORDS],
    "Empty": [i32([2]), tf.string, True],
    "SpaceToDepth": [_WORDS.reshape(1, 2, 2, 3), 2],
    "DepthToSpace": [_WORDS.reshape(1, 1, 3, 4), 2],
}


@cases(*_ON_STRINGS)
def on_strings(op, rng):
    yield operands(op, *_ON_STRINGS[op])


@cases("Equal", "NotEqual")
def mismatched_strings(op, rng):
    for refuse in True, False:
        yield operands(op, _WORDS, _WORDS[:, 0], incompatible_shape_error=refuse)


@cases("TensorScatterSub", "TensorScatterMax", "TensorScatterMin")
def scattering(op, rng):
    for last in 1, 4:
        yield operands(op, values(rng, (4, 2)), i32([[1], [3], [last]]), values(rng, (3, 2)))


@cases("ResizeBilinear", "ResizeNearestNeighbor")
def resizing(op, rng):
    for size, mode in itertools.product(
        [[3, 11], [1, 7]], ["align_corners", "half_pixel_centers", None]
    ):
        images = values(rng, (2, 5, 7, 3), np.uint8)
        yield operands(op, images, i32(size), **({mode: True} if mode else {}))


@cases("MatrixSquareRoot")
def square_roots(op, rng):
    for shape, dtype in [((2, 4, 4), "float32"), ((3, 3), "float64"), ((3, 3), "complex128")]:
        root = values(rng, shape, dtype, scale=1) + 4 * np.eye(shape[-1], dtype=dtype)
        yield operands(op, root @ root)
    for x in [[1, 1], [0, 1]], [[4, 0], [0, 0]], np.zeros((0, 2, 2)), np.zeros((2, 0, 0)), [[1, 2]]:
        yield operands(op, f32(x))
    yield operands(op, np.complex64([[-4, 1], [0, 1]]))
