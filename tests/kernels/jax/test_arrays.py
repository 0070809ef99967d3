import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.ops import run_op

from tfbridge import Error
from tfbridge.kernels.jax.arrays.gathering import gather
from tfbridge.kernels.jax.arrays.identities import stop_gradient
from tfbridge.kernels.jax.arrays.slices import slice_, strided_slice
from tfbridge.kernels.tracing import kernel_settings

i32 = np.int32
GRID = np.arange(12, dtype=np.float32).reshape(3, 4)


@pytest.mark.parametrize(
    ("op", "inputs", "words"),
    [
        ("Gather", (GRID, i32([0, 7])), r"index 7, which is outside \[0, 3\)"),
        ("GatherNd", (GRID, i32([[0, -1]])), r"index -1, which is outside \[0, 4\)"),
        ("TensorScatterUpdate", (GRID, i32([[3, 0]]), np.float32([1])), "index 3"),
        ("Slice", (GRID, i32([2, 0]), i32([2, 1])), "2 elements from index 2 of axis 0"),
        ("InvertPermutation", (i32([1, 1]),), "index 1 more than once"),
        ("SparseToDense", (i32([1, 1]), i32([3]), i32(1), i32(0)), "row 1 repeats"),
        ("Reshape", (GRID, i32([5, -1])), r"elements of \[3, 4\] as \[5, \?\]"),
        ("Range", (i32(0), i32(3), i32(-1)), "cannot get from 0 to 3"),
    ],
)
def test_invalid_values_fail(op, inputs, words):
    with pytest.raises(Error, match=words):
        run_op(op, *inputs)


def test_indices_may_be_too_narrow_for_the_size():
    assert run_op("GatherV2", np.arange(40000), np.int16([32767]), i32(0)).tolist() == [32767]


def test_slice_reaches_to_the_end():
    assert_array_equal(run_op("Slice", GRID, i32([1, 2]), i32([-1, -1])), GRID[1:, 2:])


def test_slice_with_a_varying_begin_takes_whole_axes():
    row = jax.jit(lambda begin: slice_(jnp.asarray(GRID), begin, i32([1, -1])))
    assert_array_equal(row(i32([2, 0])), GRID[2:])


def test_strided_slice_masks():
    bounds = i32([0, 0, -2]), i32([0, 0, 0]), i32([1, 1, -2])
    taken = run_op("StridedSlice", GRID, *bounds, new_axis_mask=1, ellipsis_mask=2, end_mask=4)
    assert_array_equal(taken, GRID[None, ..., -2::-2])


def test_strided_slice_keeps_a_symbolic_batch():
    masks = {"begin_mask": 1, "end_mask": 1, "ellipsis_mask": 0, "new_axis_mask": 0}
    bounds = i32([0, 1]), i32([0, 2]), i32([1, 1])
    column = jax.jit(lambda x: strided_slice(x, *bounds, shrink_axis_mask=2, **masks))
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("b, 4"), np.float32)
    assert_array_equal(jax.export.export(column)(spec).call(GRID), GRID[:, 1])


@pytest.mark.parametrize("data_format", ["NCHW", "NCHW_VECT_C"])
def test_space_to_depth_in_other_layouts(data_format):
    def arranged(x):
        return np.moveaxis(x if data_format == "NCHW" else x.reshape(*x.shape[:3], -1, 4), 3, 1)

    x, layout = np.arange(64, dtype=np.int8).reshape(1, 2, 4, 8), {"data_format": data_format}
    deep = run_op("SpaceToDepth", arranged(x), block_size=2, **layout)
    assert_array_equal(deep, arranged(run_op("SpaceToDepth", x, block_size=2)))
    assert_array_equal(run_op("DepthToSpace", deep, block_size=2, **layout), arranged(x))


def test_bands_of_diagonals_round_trip():
    k, zero = i32([-1, 2]), np.float32(0)
    packed = run_op("MatrixDiagPartV3", GRID, k, zero)
    assert packed.tolist() == [[0, 2, 7], [1, 6, 11], [0, 5, 10], [4, 9, 0]]
    spread = run_op("MatrixDiagV3", packed, k, i32(3), i32(4), zero)
    assert_array_equal(spread, np.triu(np.tril(GRID, 2), -1))


def test_the_last_stitch_wins():
    assert run_op("DynamicStitch", [i32([0, 2]), i32([0])], [i32([1, 2]), i32([3])]).tolist() == [
        3,
        0,
        2,
    ]


def test_gradients_flow_unless_stopped():
    def loss(x):
        return gather(x, jnp.array([0, 0, 2])).sum() + stop_gradient(x).sum()

    with kernel_settings():
        assert jax.grad(loss)(jnp.ones(3)).tolist() == [2, 0, 1]
