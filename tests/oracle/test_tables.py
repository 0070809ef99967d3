"""Dense tables hold each key in TensorFlow's bucket, and vocabularies are read as it reads them."""

import numpy as np
import pytest
import tensorflow as tf
from support.host import host_context, run_host_op, strings

from tfbridge.kernels.numpy.state import tables
from tfbridge.kernels.numpy_registry import boxed


@pytest.mark.parametrize("key_shape", [(), (1,), (2,)])
@pytest.mark.parametrize("spell", [np.asarray, lambda numbers: strings(numbers.astype(str))])
def test_dense_tables_have_the_same_buckets(key_shape, spell):
    rng, reserved = np.random.default_rng(0), [spell(np.full(key_shape, n)) for n in (90, 91)]
    dtype = tf.as_dtype(reserved[0].dtype)
    theirs = tf.lookup.experimental.DenseHashTable(dtype, tf.int64, -1, *reserved, initial_num_buckets=4)  # fmt: skip
    ours = tables.DenseTable(reserved, np.dtype(np.int64), (), 4, 0.8)
    for step in range(60):
        keys, values = spell(rng.integers(-4, 4, (3, *key_shape)) * 8), rng.integers(99, size=3)
        for table in theirs, ours:
            table.remove(keys) if step % 3 == 2 else table.insert(keys, values)
        exported = [each.numpy() for each in theirs.export()]
        assert [each.tolist() for each in ours.export()] == [each.tolist() for each in exported]
        if step % 2:
            ours.load(*exported)
        assert ours.size == theirs.size()
        assert ours.find(keys, np.array(-1)).tolist() == theirs.lookup(keys).numpy().tolist()


@pytest.mark.parametrize(
    ("text", "key", "value"),
    [
        (b"5\t10\r\n 6\t2147483647", (tf.int32, 0), (tf.int32, 1)),
        (b"5\t10\n6\t20\n", (tf.int64, 0), (tf.int64, 1)),
        (b"5\t1.5\n6\t2\n", (tf.int64, -1), (tf.float32, 1)),
        (b"5\n6\n", (tf.int32, -2), (tf.string, -2)),
        (b"\xef\xbb\xbfa\rb \n\xff\n\r", (tf.string, -2), (tf.int64, -1)),
    ],
)
def test_vocabularies_give_the_same_entries(tmp_path, text, key, value):
    (path := tmp_path / "words").write_bytes(text)
    initializer = tf.lookup.TextFileInitializer(str(path), *key, *value, value_index_offset=2)
    theirs = [each.numpy() for each in tf.lookup.StaticHashTable(initializer, "" if value[0] == tf.string else 0).export()]  # fmt: skip
    ours = tables.StaticTable(theirs[0].dtype, theirs[1].dtype)
    options = {"key_index": key[1], "value_index": value[1], "offset": 2}
    operands = boxed(ours), strings(str(path))
    run_host_op("InitializeTableFromTextFile", *operands, context=host_context(tmp_path), **options)
    assert ours.entries == dict(zip(*(each.tolist() for each in theirs), strict=True))
