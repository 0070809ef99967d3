"""Sparse and ragged tensors, sets, segments and crosses."""

import itertools

import numpy as np
import tensorflow as tf
from oracle.cases.drawing import f32, i32, operands, values
from oracle.host_cases import cases
from oracle.host_cases.text import each_of, texts
from support.host import strings


def i64(items):
    return np.array(items, np.int64)


def drawn(rng, size, dtype):
    return texts(rng, (size,), longest=3) if dtype is object else values(rng, (size,), dtype)


def sparse(rng, shape, dtype=np.float32, density=0.4, shuffled=False):
    indices = np.argwhere(rng.random(shape) < density)
    return (
        rng.permutation(indices) if shuffled else indices,
        drawn(rng, len(indices), dtype),
        i64(shape),
    )


def splits(rng, height):
    return i64([0, *rng.integers(0, 4, height).cumsum()])


def ragged(rng, rank, inner=(), dtype=np.float32):
    nested = [splits(rng, 4)]
    while len(nested) < rank:
        nested.append(splits(rng, nested[-1][-1]))
    shape = (nested[-1][-1], *inner)
    return nested, drawn(rng, np.prod(shape), dtype).reshape(shape)


@cases("SparseReorder", "SparseSoftmax", "SerializeSparse")
def one_tensor(op, rng):
    for density in 0.5, 0:
        yield operands(op, *sparse(rng, (3, 2, 4), density=density, shuffled=True))


@cases("SerializeManySparse", "SetSize")
def ordered_tensor(op, rng):
    for dtype, shuffled in (np.int32, False), (object, False), (np.int32, True):
        yield operands(op, *sparse(rng, (4, 2, 5), dtype, shuffled=shuffled))


@cases("DeserializeSparse", "DeserializeManySparse")
def deserializing(op, rng):
    parts = [
        tf.raw_ops.SerializeSparse(**operands("SerializeSparse", *sparse(rng, shape))).numpy()
        for shape in [(2, 3), (4, 1)]
    ]
    for serialized in [parts, parts[0], [parts, parts]] if op == "DeserializeSparse" else [parts]:
        yield operands(op, np.array(serialized), dtype=tf.float32)


@cases("SparseToDense")
def densifying(op, rng):
    for shuffled, validate in itertools.product([True, False], repeat=2):
        indices, words, shape = sparse(rng, (3, 4), object, shuffled=shuffled)
        yield operands(op, indices, shape, words, strings("-"), validate_indices=validate)
    for index in 1, [0, 2], [3]:
        yield operands(op, i32(index), i32([3]), f32(2), f32(-1))


@cases("SparseReshape")
def reshaping(op, rng):
    for new in [-1], [4, -1, 2], [2, 3, 4], [5, -1], [-1, -1, 24], [0, -1]:
        yield operands(op, *sparse(rng, (2, 3, 4))[::2], i64(new))
    yield operands(op, *sparse(rng, (0, 3))[::2], i64([-1, 6]))


@cases("SparseConcat")
def concatenating(op, rng):
    for axis in 1, -2, 0:
        parts = zip(*(sparse(rng, (2, size, 3), object) for size in (2, 0, 3)), strict=True)
        yield operands(op, *map(list, parts), concat_dim=axis)


@cases("SparseSlice")
def slicing(op, rng):
    for start, size in ([1, 1], [2, 9]), ([5, 0], [1, 1]), ([0, 0], [0, 4]):
        yield operands(op, *sparse(rng, (4, 5), shuffled=True), i64(start), i64(size))


@cases("SparseSliceGrad")
def slice_gradient(op, rng):
    indices = i64([[0, 0], [1, 1], [1, 3], [2, 2]])
    yield operands(op, f32([5, 6]), indices, i64([1, 1]), i64([[0, 0], [1, 1]]))


@cases("SparseSplit")
def splitting(op, rng):
    for axis, parts in (0, 3), (-1, 2), (0, 5):
        yield operands(op, i64(axis), *sparse(rng, (4, 5)), num_split=parts)


@cases("SparseFillEmptyRows", "RaggedFillEmptyRows")
def filling(op, rng):
    for density, shuffled in (0.2, True), (0.2, False), (1, True), (0, False):
        indices, words, shape = sparse(rng, (6, 3), object, density, shuffled)
        if op.startswith("Ragged"):
            indices, shape = indices[:, 0], shape[0]
        yield operands(op, indices, words, shape, strings("-"))


@cases("SparseFillEmptyRowsGrad", "RaggedFillEmptyRowsGrad")
def fill_gradient(op, rng):
    for places in [3, 0], [7]:
        yield operands(op, i64(places), values(rng, (5,)))


@cases("SparseAdd", "SparseSparseMaximum", "SparseSparseMinimum")
def two_tensors(op, rng):
    for shuffled, density in (False, 0.6), (True, 0.6), (False, 0):
        a, b = (sparse(rng, (4, 5), np.int32, density, shuffled) for _ in range(2))
        yield operands(op, *a, *b, *[i32(3)] * (op == "SparseAdd"))


@cases("SparseAddGrad")
def add_gradient(op, rng):
    yield operands(op, f32([1, 2]), i64([[0], [2], [3]]), i64([[1], [2]]), i64([[1], [3]]))


@cases("SparseDenseCwiseAdd", "SparseDenseCwiseMul", "SparseDenseCwiseDiv", "SparseTensorDenseAdd")
def with_dense(op, rng):
    for shape, dtype in itertools.product([(3, 4), (3, 1), (4,), (), (2,)], [np.float32, np.int32]):
        yield operands(
            op, *sparse(rng, (3, 4), dtype), np.asarray(values(rng, shape, dtype) * 2 + 1)
        )


@cases("SparseTensorDenseMatMul")
def multiplying(op, rng):
    for choice in each_of(adjoint_a=[True, False], adjoint_b=[True, False]):
        a = sparse(rng, (4, 4), np.complex64, shuffled=True)
        yield operands(op, *a, values(rng, (4, 4), np.complex64), **choice)


@cases("SparseReduceSum", "SparseReduceMax", "SparseReduceSumSparse", "SparseReduceMaxSparse")
def reducing(op, rng):
    for axes, keep_dims in itertools.product([[], [0], [-1, 1], [0, 1, 2], [3]], [True, False]):
        yield operands(op, *sparse(rng, (3, 2, 4), shuffled=True), i32(axes), keep_dims=keep_dims)


@cases("DenseToDenseSetOperation", "DenseToSparseSetOperation", "SparseToSparseSetOperation")
def sets(op, rng):
    for name, dtype in itertools.product(["a-b", "b-a", "union", "intersection"], ["int8", object]):
        sides = [
            sparse(rng, (2, 3, 6), dtype)
            if kind == "Sparse"
            else [drawn(rng, 24, dtype).reshape(2, 3, 4)]
            for kind in op.removesuffix("SetOperation").split("To")
        ]
        yield operands(op, *sides[0], *sides[1], set_operation=name)


@cases("EditDistance")
def distances(op, rng):
    for normalize, dtype in (True, bool), (False, object):
        yield operands(
            op, *sparse(rng, (3, 3, 4), dtype), *sparse(rng, (3, 3, 3), dtype), normalize=normalize
        )


@cases("CTCGreedyDecoder", "CTCBeamSearchDecoder")
def ctc(op, rng):
    extra = {"blank_index": 1} if "Greedy" in op else {"beam_width": 100, "top_paths": 2}
    for merge in True, False:
        yield operands(op, values(rng, (5, 3, 3)), i32([5, 3, 2]), merge_repeated=merge, **extra)


def _columns(rng):
    parts = zip(sparse(rng, (4, 3), object, 0.7), sparse(rng, (4, 3), np.int64, 0.7), strict=True)
    return [*map(list, parts), [texts(rng, (4, 2)), values(rng, (4, 1), np.int64) << 33 | 5]]


@cases("SparseCross")
def crossing(op, rng):
    for out_type, buckets in (tf.string, 0), (tf.int64, 0), (tf.int64, 100):
        types = {
            "out_type": out_type,
            "internal_type": tf.int64,
            "hashed_output": out_type.is_integer,
        }
        yield operands(op, *_columns(rng), num_buckets=buckets, hash_key=-3, **types)


@cases("SparseCrossV2")
def crossing_with_separator(op, rng):
    yield operands(op, *_columns(rng), strings("+"))


@cases("SparseCrossHashed")
def crossing_with_salt(op, rng):
    for strong, buckets in itertools.product([True, False], [0, 50]):
        *columns, dense = _columns(rng)
        dense = dense[
            : 1 if strong else 2
        ]  # TensorFlow crashes on a strong hash of dense integers.
        yield operands(op, *columns, dense, i64(buckets), np.array(strong), i64([137, -173]))


@cases("RaggedCross")
def crossing_ragged(op, rng):
    for out_type in tf.string, tf.int64:
        nested, numbers = ragged(rng, 1, dtype=np.int64)
        types = {"out_values_type": out_type, "out_row_splits_type": tf.int64}
        hashing = {"hashed_output": out_type.is_integer, "num_buckets": 0, "hash_key": 9}
        *columns, dense = _columns(rng)
        yield operands(
            op, [numbers], nested, *columns, dense, input_order="DSRSD", **types, **hashing
        )


@cases("RaggedRange")
def ranges(op, rng):
    yield operands(op, i32([0, 5, 9]), i32(4), i32([3, 1, -2]))
    yield operands(op, f32(0.1), f32([3, -1]), f32(0.3))
    yield operands(op, i32(0), i32(4), i32(0))


@cases("RaggedGather")
def gathering(op, rng):
    for indices, rank in itertools.product(
        [i32(1), i32([[3, 0], [0, 1]]), i32([]), i32([4])], [1, 2]
    ):
        output_rank = rank + indices.ndim - 1
        yield operands(
            op, *ragged(rng, rank, (2,), object), indices, OUTPUT_RAGGED_RANK=output_rank
        )


@cases("RaggedTensorToSparse")
def ragged_to_sparse(op, rng):
    for rank, inner in (1, ()), (3, ()), (2, (2, 3)):
        yield operands(op, *ragged(rng, rank, inner))


@cases("RaggedTensorToTensor")
def ragged_to_dense(op, rng):
    for shape, default in (-1, 7), ([2, 5, -1, 2], [7, 8]), ([6, -1, 1, -1], [7]), (-1, [1, 2, 3]):
        nested, numbers = ragged(rng, 2, (2,))
        ids = [np.arange(len(each) - 1).repeat(np.diff(each)) for each in nested]
        for parts, kinds in (
            (nested, ["ROW_SPLITS"] * 2),
            ([i64(4), *ids], ["FIRST_DIM_SIZE", *["VALUE_ROWIDS"] * 2]),
        ):
            yield operands(op, i64(shape), numbers, f32(default), parts, row_partition_types=kinds)


_REDUCTIONS = ["Sum", "Prod", "Max", "Min"]


@cases(
    "SegmentMean", *(f"{kind}Segment{name}" for name in _REDUCTIONS for kind in ("", "Unsorted"))
)
def segments(op, rng):
    for ids, dtype in itertools.product(
        [[1, 1, 1, 4], [3, -1, 3, 0], [0, 0, 9, 9], []], ["float32", "int32"]
    ):
        yield operands(
            op, values(rng, (len(ids), 2), dtype), i32(ids), *[i32(6)] * ("Unsorted" in op)
        )


@cases(
    *(
        f"SparseSegment{name}{form}"
        for name in ("Sum", "Mean", "SqrtN")
        for form in ("", "WithNumSegments", "Grad", "GradV2")
    )
)
def sparse_segments(op, rng):
    size = [i32(6)] * op.endswith(("Segments", "Grad", "V2"))
    for indices in [4, 0, 4, 2], [4, 0, 6, 2]:
        yield operands(op, values(rng, (5, 2)), i32(indices), i32([1, 1, 1, 4]), *size)


def _counted(op, rng):
    """Operands that hold numbers to count."""
    if op.startswith("Sparse"):
        tensors = [sparse(rng, shape, np.int32) for shape in [(20,), (3, 9)]]
        return [([at, np.abs(numbers), shape], numbers.shape) for at, numbers, shape in tensors]
    if op.startswith("Ragged"):
        return [([i64([0, 4, 4, 9]), i32(rng.integers(0, 9, 9))], (9,))]
    return [([i32(rng.integers(0, 9, shape))], shape) for shape in [(20,), (3, 9)]]


@cases("Bincount", "DenseBincount", "SparseBincount", "RaggedBincount")
def bincounts(op, rng):
    for counted, shape in _counted(op, rng):
        yield operands(op, *counted, i32(6), values(rng, shape))
        binary = {} if op == "Bincount" else {"binary_output": True}
        yield operands(op, *counted, i32(6), f32([]), **binary)


@cases("DenseCountSparseOutput", "SparseCountSparseOutput", "RaggedCountSparseOutput")
def sparse_counts(op, rng):
    for counted, shape in _counted(op, rng):
        yield operands(op, *counted, values(rng, shape), binary_output=False, maxlength=5)
        yield operands(op, *counted, i64([]), binary_output=True, minlength=30)
        yield operands(op, *counted, i64([]), binary_output=False)
