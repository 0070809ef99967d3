"""Writing a checkpoint of one shard."""

from collections.abc import Iterable

from tfbridge import files
from tfbridge.dialects.tf import types
from tfbridge.formats import protos, tensors
from tfbridge.formats.checkpoint.records import Record, shard_name
from tfbridge.formats.checkpoint.table import write_table
from tfbridge.ir import to_bytes

_ALIGNMENT = 64  # XLA uses a mapped array in place if it starts at a multiple of this.


def write_checkpoint(prefix: files.PathLike, records: Iterable[tuple[str, Record]]) -> None:
    """Takes one record at a time. Neither file replaces an earlier one until both are whole."""
    header = protos.BundleHeaderProto(num_shards=1, version={"producer": 1})
    table = {b"": header.SerializeToString()}
    with (
        files.replacing(f"{prefix}.index") as index,
        files.replacing(shard_name(prefix, 0, 1)) as shard,
    ):
        with shard.open("wb") as file:
            for key, record in records:
                file.write(bytes(-file.tell() % _ALIGNMENT))
                entry = protos.BundleEntryProto(
                    dtype=types.enum_from_type(record.type.element),
                    offset=file.tell(),
                    size=len(record.data),
                    crc32c=record.checksum,
                )
                tensors.write_shape(entry.shape, record.type.shape)
                table[to_bytes(key)] = entry.SerializeToString()
                file.write(record.data)
        index.write_bytes(write_table(table))
