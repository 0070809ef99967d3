"""The expected entries and buckets are TensorFlow's."""

import numpy as np
import pytest
from support.host import host_context, run_host_op, strings

from tfbridge.ir.diagnostics import DIAGNOSTIC_HANDLER
from tfbridge.kernels.numpy.state.tables import DenseTable, StaticTable
from tfbridge.kernels.numpy_registry import boxed


def read(folder, text, dtype, **columns):
    (folder / "words").write_bytes(text)
    table, context = StaticTable(np.dtype(object), np.dtype(dtype)), host_context(folder)
    operands = boxed(table), strings("words")
    run_host_op("InitializeTableFromTextFile", *operands, context=context, **columns)
    return table.entries


@pytest.mark.parametrize(
    ("dtype", "column", "value"), [("int32", 1, 12), ("int64", 1, 10), ("int64", -1, 2)]
)
def test_an_offset_counts_for_line_numbers_and_int32(tmp_path, dtype, column, value):
    assert read(tmp_path, b"a\t10\n", dtype, key_index=0, value_index=column, offset=2) == {b"a": value}  # fmt: skip


def test_a_byte_order_mark_is_part_of_the_first_word(tmp_path):
    with DIAGNOSTIC_HANDLER.provided((warnings := []).append):
        entries = read(tmp_path, b"\xef\xbb\xbfa\r\nb\rc\r", "int64", key_index=-2, value_index=-1)
    assert entries == {b"\xef\xbb\xbfa": 0, b"b\rc": 1}
    assert ["byte-order mark" in each.message for each in warnings] == [True]


def test_a_dense_table_exports_each_key_where_probing_finds_it():
    inserted, imported = (DenseTable([np.array(0), np.array(-1)], np.dtype(int), (), 8, 0.8) for _ in "ab")  # fmt: skip
    inserted.insert(np.array([3, 11, 19]), np.array([1, 2, 3]))
    imported.load(np.array([3, 11, 19, 0, 0, 0, 0, 0]), np.array([1, 2, 3, 0, 0, 0, 0, 0]))
    for table in inserted, imported:
        keys, values = (each.ravel().tolist() for each in table.export())
        assert (keys, values) == ([0, 0, 0, 3, 11, 0, 19, 0], [0, 0, 0, 1, 2, 0, 3, 0])
