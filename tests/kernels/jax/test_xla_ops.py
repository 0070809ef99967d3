import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.ops import run_op

from tfbridge import Error
from tfbridge.formats import protos

GRID = np.arange(12, dtype=np.float32).reshape(3, 4)


def serialized(kind, **fields):
    return protos.message_class(kind)(**fields).SerializeToString()


def test_convolution_follows_its_dimension_numbers():
    numbers = serialized(
        "ConvolutionDimensionNumbers",
        input_spatial_dimensions=[0],
        input_batch_dimension=1,
        input_feature_dimension=2,
        kernel_input_feature_dimension=1,
        kernel_spatial_dimensions=[2],
        output_feature_dimension=1,
        output_spatial_dimensions=[2],
    )
    x, taps = np.int8([10, 20, 30]).reshape(3, 1, 1), np.int8([[[100, 1]]])
    window = [1], [[1, 0]], [1], [1], 1
    attributes = {"dimension_numbers": numbers, "precision_config": ""}
    y = run_op("XlaConvV2", x, taps, *window, **attributes, preferred_element_type=np.int32)
    assert_array_equal(y, np.int32([[[10, 1020, 2030]]]), strict=True)


def test_dot_contracts_the_named_dimensions():
    numbers = serialized(
        "DotDimensionNumbers", lhs_contracting_dimensions=[0], rhs_contracting_dimensions=[0]
    )
    y = run_op("XlaDot", GRID, GRID, dimension_numbers=numbers, precision_config="")
    assert_array_equal(y, GRID.T @ GRID)


def test_damaged_dimension_numbers_are_refused():
    with pytest.raises(Error, match="not a serialized DotDimensionNumbers"):
        run_op("XlaDot", GRID, GRID, dimension_numbers=b"\x0a\x7f", precision_config="")


def test_slices_clamp_their_starts():
    assert_array_equal(run_op("XlaDynamicSlice", GRID, [-1, 9], [2, 2]), GRID[:2, 2:])
    updated = run_op("XlaDynamicUpdateSlice", [0, 0, 0], [1, 2], [-1])
    assert updated.tolist() == [1, 2, 0]


def test_gather_takes_index_vectors_along_any_axis():
    numbers = serialized(
        "GatherDimensionNumbers", collapsed_slice_dims=[0, 1], start_index_map=[0, 1]
    )
    indices = [[0, 2, 7], [1, 3, -1]]
    y = run_op(
        "XlaGather", GRID, indices, [1, 1], dimension_numbers=numbers, indices_are_sorted=False
    )
    assert y.tolist() == [1, 11, 8]


def test_scatter_combines_by_its_function_and_drops_what_is_outside():
    numbers = serialized(
        "ScatterDimensionNumbers",
        inserted_window_dims=[0],
        scatter_dims_to_operand_dims=[0],
        index_vector_dim=1,
    )
    y = run_op(
        "XlaScatter",
        *([1, 2, 3], [2, 0, 3, -1], [5, 6, 7, 8]),
        update_computation=lambda old, new: [old * 10 + new],
        dimension_numbers=numbers,
        indices_are_sorted=False,
    )
    assert y.tolist() == [16, 2, 35]


def test_reductions_call_their_functions():
    def add(a, b):
        return [a + b]

    zero = np.float32(0)
    sums = run_op("XlaReduce", GRID, zero, dimensions_to_reduce=[0], reducer=add)
    assert_array_equal(sums, GRID.sum(0))
    window = [1, 2], [1, 2], [1, 1], [1, 1], [[0, 0], [0, 0]]
    pairs = run_op("XlaReduceWindow", GRID, zero, *window, computation=add)
    assert_array_equal(pairs, GRID[:, ::2] + GRID[:, 1::2])
    spread = run_op(
        "XlaSelectAndScatter",
        *(np.float32([3, 1, 2]), [2], [1], [[0, 0]], np.float32([10, 20]), zero),
        select=lambda a, b: [a <= b],
        scatter=add,
    )
    assert spread.tolist() == [0, 30, 0]


@pytest.mark.parametrize("length", [1, 2, 11, 16])
def test_variadic_sort_is_stable_under_any_comparator(length):
    keys = np.random.default_rng(length).integers(0, 4, (length, 3))
    places = np.indices(keys.shape)[0].astype(np.float32)
    ordered, order = run_op(
        "XlaVariadicSort",
        [keys, places],
        np.int32(0),
        comparator=lambda a, b, *_: [a >= b],
        is_stable=True,
    )
    assert_array_equal(order, np.argsort(-keys, axis=0, stable=True))
    assert_array_equal(ordered, -np.sort(-keys, axis=0))


def test_tiles_join_back_into_what_was_split():
    tiles = run_op("XlaSplitND", GRID, N=4, num_splits=[2, 2], paddings=[1, 0])
    assert tiles[2].tolist() == [[8, 9], [0, 0]]
    assert_array_equal(run_op("XlaConcatND", tiles, num_concats=[2, 2], paddings=[1, 0]), GRID)
    with pytest.raises(Error, match="dimension of 3 into 2 equal parts"):
        run_op("XlaSplitND", GRID, N=4, num_splits=[2, 2])


@pytest.mark.parametrize("dtype", [np.uint32, np.int64])
def test_philox_gives_the_same_bits_from_both_forms_of_state(dtype):
    """XLA takes the key for the counter's high word, when the state has none."""
    short, long = (
        run_op("XlaRngBitGenerator", np.int32(1), np.uint64(state), [3, 5], dtype=dtype)
        for state in ([7, 11], [7, 11, 7])
    )
    assert_array_equal(long[1], short[1], strict=True)
    assert long[0].tolist() == [*short[0].tolist(), 7]


def test_packed_bytes_come_out_most_significant_first():
    attributes = {"min_range": 0.0, "max_range": 255.0, "mode": "MIN_COMBINED"}
    y = run_op("XlaDequantize", np.uint32([[0x01020304]]), **attributes, transpose_output=True)
    assert y.astype(int).tolist() == [[1], [2], [3], [4]]
