import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.host import run_host_op, strings

from tfbridge import Error
from tfbridge.dialects.tf import Invalid
from tfbridge.kernels.numpy.state import tensor_arrays, tensor_lists
from tfbridge.kernels.numpy.state.lists import TensorList
from tfbridge.kernels.numpy_registry import boxed

ANY_SHAPE, F32 = np.array(-1), np.dtype(np.float32)
SMALL = st.integers(0, 5)


@given(st.lists(st.tuples(SMALL, SMALL, SMALL, st.lists(SMALL, max_size=3)), max_size=12))
def test_every_version_of_a_list_keeps_its_items(changes):
    versions = [(TensorList([], F32, None), [])]
    for back, start, count, new in changes:
        source, items = versions[-1 - back % len(versions)]
        start = min(start, len(items))
        expected = [*items[:start], *new, *items[start + count :]]
        versions.append((source.spliced(start, count, new), expected))
    assert all(version.items == items for version, items in versions)


set_item = tensor_lists.set_item([None] * 3, resize_if_index_out_of_bounds=True)


def test_writes_in_a_loop_copy_no_items():
    first = handle = boxed(TensorList(items := [None] * 100, F32, None))
    for number in range(100):
        handle = set_item(handle, np.array(number), np.float32([number]))
    assert handle.item().items is items
    assert first.item().items == [None] * 100


def test_unwritten_elements_are_zeros_like_the_others():
    handle = boxed(TensorList([None], F32, None))
    handle = set_item(handle, np.array(2), np.float32([1, 2]))
    stacked = tensor_lists.stack(handle, ANY_SHAPE, element_dtype=F32, num_elements=-1)
    assert stacked.tolist() == [[0, 0], [0, 0], [1, 2]]


def test_elements_may_differ_in_length():
    words = strings(["a", "b", "c"])
    handle = tensor_lists.split(words, ANY_SHAPE, np.array([2, 0, 1]))
    whole, lengths = tensor_lists.concat(handle, element_shape=None)
    assert (whole.tolist(), lengths.tolist()) == (words.tolist(), [2, 0, 1])
    with pytest.raises(Invalid, match="mixes elements"):
        tensor_lists.stack(handle, ANY_SHAPE, element_dtype=words.dtype, num_elements=-1)


def test_a_tensor_array_is_written_once_but_its_gradients_add_up():
    handle, flow = run_host_op("TensorArrayV3", np.int32(0), dtype=F32, dynamic_size=True)
    index, value = np.array(1), np.float32([1, 2])
    tensor_arrays.write(handle, index, value, flow)
    with pytest.raises(Invalid, match="a second time"):
        tensor_arrays.write(handle, index, value, flow)
    gradients, _ = run_host_op("TensorArrayGradV3", handle, flow, source="g")
    assert tensor_arrays.read(gradients, index, flow).tolist() == [0, 0]
    for _ in range(2):
        tensor_arrays.write(gradients, index, value, flow)
    assert tensor_arrays.read(gradients, index, flow).tolist() == [2, 4]


def test_a_handle_of_another_kind_is_refused():
    stack = run_host_op("StackV2", np.int32(-1), elem_type=F32)
    with pytest.raises(Error, match="needs a list"):
        run_host_op("TensorListLength", stack)
