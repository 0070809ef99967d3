"""Sparse and ragged tensors, tables, examples, boxes and images, by their functions."""

import io

import numpy as np
import pytest
from PIL import Image
from support.host import host_context, run_host_op, strings

from tfbridge import Error
from tfbridge.dialects.tf import Invalid
from tfbridge.formats import protos
from tfbridge.kernels.numpy.images import limits as images
from tfbridge.kernels.numpy.parsing import examples
from tfbridge.kernels.numpy.sparse import crosses, ragged, sparse_math, sparse_tensors
from tfbridge.kernels.numpy.state import tables
from tfbridge.kernels.numpy_registry import boxed

STRING, INT64 = np.dtype(object), np.dtype(np.int64)
MATRIX = np.array([[2, 1], [0, 1], [0, 0]]), np.array([5, 6, 7]), np.array([3, 2])


def listed(results):
    return [np.asarray(each).tolist() for each in results]


def test_filling_empty_rows_keeps_the_order_within_each():
    assert listed(sparse_tensors.fill_empty_rows(*MATRIX, np.array(-1))) == [
        [[0, 1], [0, 0], [1, 0], [2, 1]],
        [6, 7, -1, 5],
        [False, True, False],
        [3, 0, 1],
    ]


def test_small_sums_are_dropped():
    a = np.array([[0], [1]]), np.array([1, 5]), np.array([3])
    b = np.array([[1], [2]]), np.array([-4, 1]), np.array([3])
    assert listed(sparse_math.add(*a, *b, np.array(2))) == [[[0], [2]], [1, 1], [3]]


def test_a_shape_in_the_input_cannot_ask_for_all_memory():
    with pytest.raises(Invalid, match="over 2"):
        sparse_tensors.fill_empty_rows(*MATRIX[:2], np.array([2**50, 2]), np.array(0))


def test_crosses_vary_the_last_column_fastest():
    dense = [strings([["a", "b"]]), np.array([[1, 2]])]
    _, values, _ = crosses.sparse_cross_joined([], [], [], dense, strings("+"))
    assert values.tolist() == [b"a+1", b"a+2", b"b+1", b"b+2"]


def test_ragged_rows_are_padded_and_cut():
    operands = np.array([-1, 2]), np.arange(4), np.array(9), [np.array([0, 3, 3, 4])]
    dense = ragged.to_tensor(*operands, row_partition_types=["ROW_SPLITS"])
    assert dense.tolist() == [[0, 1], [9, 9], [3, 9]]


def test_unique_keeps_the_order_of_first_occurrence():
    results = run_host_op("UniqueWithCounts", strings(["b", "a", "b"]))
    assert listed(results) == [[b"b", b"a"], [0, 1, 0], [2, 1]]


def test_segment_means_leave_gaps_at_zero():
    operands = np.float32([[1], [2], [6]]), np.int32([2, 0, 1]), np.int32([0, 0, 2])
    assert run_host_op("SparseSegmentMean", *operands).tolist() == [[3.5], [0], [2]]


def test_a_static_table_from_a_file_in_the_model(tmp_path):
    (folder := tmp_path / "model").mkdir()
    for place in folder, tmp_path:
        (place / "words").write_bytes(b"a\r\nb")
    table = tables.StaticTable(STRING, INT64)
    options = {"key_index": -2, "value_index": -1, "offset": 1, "context": host_context(folder)}

    def load(path):
        run_host_op("InitializeTableFromTextFile", boxed(table), strings(str(path)), **options)

    with pytest.raises(Error, match="outside"):
        load(folder / "../words")
    with pytest.raises(Invalid, match="initializer"):
        table.find(strings("a"), np.array(0))
    load(folder / "words")
    assert table.find(strings(["b", "c"]), np.array(-1)).tolist() == [2, -1]


def test_a_dense_table_skips_its_free_buckets():
    table = tables.DenseTable([np.array(0), np.array(-1)], INT64, (2,), 4, 0.8)
    table.load(np.array([[0], [7], [-1], [8]]), np.arange(8).reshape(4, 2))
    table.remove(np.array([8]))
    assert table.find(np.array([7, 8]), np.array([9, 9])).tolist() == [[2, 3], [9, 9]]


def example(**features):
    lists = {key: {"int64_list": {"value": value}} for key, value in features.items()}
    return protos.Example(features={"feature": lists}).SerializeToString()


def parse(*batch):
    keys = ["ids"], ["age"], [], [np.array(-1)]
    layout = {"sparse_types": [INT64], "dense_shapes": [()]}
    indices, values, _, dense, _, _ = examples.parse_example(strings(batch), None, *keys, **layout)
    return listed([*indices, *values, *dense])


def test_examples_are_parsed_by_column():
    batch = example(ids=[1, -2], age=[30]), b"", example(ids=[9], age=[4]) + example(ids=[3])
    assert parse(*batch) == [[[0, 0], [0, 1], [2, 0]], [1, -2, 3], [30, -1, 4]]


def test_an_example_cut_short_never_borrows_from_the_next():
    whole = example(ids=[1, 2, 300], age=[30])
    for length in range(1, len(whole)):
        with pytest.raises(Invalid, match="cannot parse"):
            parse(whole[:length], whole, whole)


def test_a_miscounted_feature_is_named():
    with pytest.raises(Invalid, match=r"'age'.*example 1 has 2 values"):
        parse(example(age=[1]), example(age=[1, 2]))


def test_suppression_reaches_across_blocks_of_candidates():
    starts = np.float32(np.arange(300) % 150)
    boxes = np.stack([starts, starts, starts + 1, starts + 1], axis=1)
    operands = boxes, np.ones(300, np.float32), np.int32(200), np.float32(0.5)
    assert run_host_op("NonMaxSuppressionV2", *operands).tolist() == list(range(150))


@pytest.mark.parametrize("kind", ["PNG", "BMP", "GIF", "JPEG"])
def test_images_are_decoded_within_a_limit(kind, monkeypatch):
    Image.new("RGB", (5, 4), (128, 128, 128)).save(buffer := io.BytesIO(), kind)
    data = buffer.getvalue()
    pixels = run_host_op("DecodeImage", strings(data), expand_animations=False)
    np.testing.assert_array_equal(pixels, np.full((4, 5, 3), 128, np.uint8), strict=True)
    with pytest.raises(Error, match="cut short"):
        run_host_op("DecodeImage", strings(data[: len(data) // 2]))
    monkeypatch.setattr(images, "MOST_PIXELS", 19)
    with pytest.raises(Error, match="the limit is 19 pixels"):
        run_host_op("DecodeImage", strings(data))
