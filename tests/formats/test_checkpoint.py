import struct

import cramjam
import numpy as np
import pytest

from tfbridge import Error
from tfbridge.formats import protos, tensors
from tfbridge.formats.checkpoint import Checkpoint, record_of, slices, write_checkpoint
from tfbridge.formats.checkpoint.checksum import checksum, checksum_bytes
from tfbridge.formats.checkpoint.table import read_table, write_table
from tfbridge.formats.varints import varints

VALUES = {
    "weights": np.arange(6, dtype=np.float32).reshape(2, 3).T,
    "step": np.array(7),
    "words": np.array([[b"a", b""], [b"\0\xff", b"z" * 300]], object),
    "empty": np.zeros((0, 3), np.int8),
}


@pytest.fixture
def prefix(tmp_path):
    write_checkpoint(tmp_path / "model", [(key, record_of(a)) for key, a in VALUES.items()])
    return tmp_path / "model"


def shard_of(prefix):
    return prefix.with_suffix(".data-00000-of-00001")


def test_round_trip(prefix):
    checkpoint = Checkpoint(prefix)
    assert list(checkpoint) == sorted(VALUES)
    for key, expected in VALUES.items():
        np.testing.assert_array_equal(checkpoint.read(key), expected, strict=True)


def test_arrays_are_mapped_and_outlive_a_release(prefix):
    checkpoint = Checkpoint(prefix)
    array = checkpoint.read("weights")
    assert not array.flags.writeable
    assert np.shares_memory(array, checkpoint.read("weights"))
    checkpoint.release("weights")
    np.testing.assert_array_equal(array, VALUES["weights"])


def test_a_flipped_bit_names_the_file_and_the_tensor(prefix):
    data = bytearray(shard_of(prefix).read_bytes())
    data[5] ^= 1
    shard_of(prefix).write_bytes(data)
    with pytest.raises(Error, match=r"'weights' from .*model\.data-00000-of-00001.*checksum"):
        Checkpoint(prefix).read("weights")
    assert Checkpoint(prefix).read("step") == 7


@pytest.mark.parametrize("size", [0, 200])
def test_truncation_names_the_file_and_the_tensor(prefix, size):
    shard_of(prefix).write_bytes(shard_of(prefix).read_bytes()[:size])
    with pytest.raises(Error, match=r"'words' from .*model\.data.*cut short"):
        Checkpoint(prefix).read("words")


def test_a_missing_shard_is_named(prefix):
    shard_of(prefix).unlink()
    with pytest.raises(Error, match=r"model\.data-00000-of-00001: No such file.*'step'"):
        Checkpoint(prefix).read("step")


def test_an_unknown_key_gets_a_suggestion(prefix):
    with pytest.raises(Error, match="did you mean 'weights'"):
        Checkpoint(prefix).read("weight")


def test_no_damage_to_the_index_gives_a_wrong_value(prefix):
    index = prefix.with_suffix(".index")
    whole = index.read_bytes()
    refused = 0
    for at in range(len(whole)):
        index.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        try:
            np.testing.assert_array_equal(Checkpoint(prefix).read("weights"), VALUES["weights"])
        except Error as error:
            assert "model.index" in str(error)
            refused += 1
    assert refused > len(whole) / 2


def test_a_failed_write_leaves_the_earlier_checkpoint(prefix):
    def records():
        yield "step", record_of(np.array(8))
        raise OSError(28, "No space left on device")

    with pytest.raises(Error, match="No space left"):
        write_checkpoint(prefix, records())
    assert Checkpoint(prefix).read("step") == 7
    assert len(list(prefix.parent.iterdir())) == 2


def test_a_table_of_many_blocks():
    table = {b"key%05d" % n: b"v" * (n % 7) for n in range(1000)}
    assert read_table(write_table(table)) == table


def test_slices_in_two_shards_make_one_tensor(tmp_path):
    whole = np.arange(200, dtype=np.int32).reshape(100, 2)
    summary = protos.BundleEntryProto(dtype="DT_INT32")
    tensors.write_shape(summary.shape, whole.shape)
    table = {b"": protos.BundleHeaderProto(num_shards=2).SerializeToString()}
    for shard, (start, length) in enumerate([(0, 70), (70, 30)]):
        data = whole[start : start + length].tobytes()
        (tmp_path / f"c.data-0000{shard}-of-00002").write_bytes(data)
        summary.slices.add(extent=[{"start": start, "length": length}, {}])
        entry = protos.BundleEntryProto(
            dtype="DT_INT32", shard_id=shard, size=len(data), crc32c=checksum(data)
        )
        tensors.write_shape(entry.shape, (length, 2))
        table[slices.slice_key(b"v", [(start, length), (0, -1)])] = entry.SerializeToString()
    (tmp_path / "c.index").write_bytes(write_table(table | {b"v": summary.SerializeToString()}))
    checkpoint = Checkpoint(tmp_path / "c")
    assert list(checkpoint) == ["v"]
    np.testing.assert_array_equal(checkpoint.read("v"), whole)
    np.testing.assert_array_equal(checkpoint.read("v", "100 2 60,20:1,1"), whole[60:80, 1:])
    (tmp_path / "c.data-00000-of-00002").unlink()  # A part needs no other, and is not copied.
    part = Checkpoint(tmp_path / "c").read("v", "100 2 70,30:-")
    assert (part.tolist(), part.flags.writeable) == (whole[70:].tolist(), False)


def test_the_key_of_a_slice():
    assert slices.slice_key(b"v", [(70, 30), (0, -1)]) == b"\0v\0\1\1\2\xc0\x46\x9e\x80\x7f"


def block_of(key, value):
    return varints(0, len(key), len(value)) + key + value + struct.pack("<2I", 0, 1)


def table_of(compressed):
    """A table whose one block of entries is these Snappy bytes."""
    data = compressed + b"\1" + checksum_bytes(compressed, b"\1")
    index = block_of(b"z", varints(0, len(compressed)))
    footer = varints(0, 0, len(data), len(index)).ljust(40, b"\0") + write_table({})[-8:]
    return data + index + b"\0" + checksum_bytes(index, b"\0") + footer


def test_a_block_may_be_compressed_as_far_as_snappy_goes():
    value = bytes(1 << 20)
    compressed = bytes(cramjam.snappy.compress_raw(block_of(b"key", value)))
    assert read_table(table_of(compressed)) == {b"key": value}


@pytest.mark.parametrize(
    ("compressed", "words"),
    [
        (b"", "cut short"),
        (b"\x07\x01\x02", "cannot be read"),  # A copy from before the start.
        (b"\x05\x00a", "cannot be read"),  # One byte of five.
        (varints(1 << 31) + b"\x00a", "more than it can hold"),
    ],
)
def test_a_damaged_compressed_block(compressed, words):
    with pytest.raises(Error, match=words):
        read_table(table_of(compressed))
