"""Writing a checkpoint of one shard."""

import itertools
from collections.abc import Iterable
from pathlib import Path

from tfbridge import files
from tfbridge.dialects.tf import types
from tfbridge.formats import protos, tensors
from tfbridge.formats.checkpoint.records import Record, shard_name
from tfbridge.formats.checkpoint.table import write_table
from tfbridge.ir import to_bytes

_ALIGNMENT = 64  # XLA uses a mapped array in place if it starts at a multiple of this.


def write_checkpoint(prefix: files.PathLike, records: Iterable[tuple[str, Record]]) -> None:
    """Takes one record at a time. At every moment, the index and the shard that it names match.

    Two files cannot be replaced at once. But a shard's name holds the number of shards, so the new
    data first takes over under a number that is not in use, and only then under its usual name.
    """
    index, shard = Path(f"{prefix}.index"), Path(shard_name(prefix, 0, 1))
    counts = itertools.count(2 if index.exists() else 1)
    count = next(n for n in counts if n == 1 or not Path(shard_name(prefix, 0, n)).exists())
    staged = Path(shard_name(prefix, 0, count))
    with files.replacing(index) as index_draft, files.replacing(staged) as shard_draft:
        entries = _write_shard(shard_draft, records)
        index_draft.write_bytes(_index(entries, count))
    if staged != shard:
        files.link_or_copy(staged, shard)
        files.write_bytes(index, _index(entries, 1))
        staged.unlink(missing_ok=True)


def _write_shard(path: Path, records: Iterable[tuple[str, Record]]) -> dict[bytes, bytes]:
    entries = {}
    with path.open("wb") as file:
        for key, record in records:
            file.write(bytes(-file.tell() % _ALIGNMENT))
            entry = protos.BundleEntryProto(
                dtype=types.enum_from_type(record.type.element),
                offset=file.tell(),
                size=len(record.data),
                crc32c=record.checksum,
            )
            tensors.write_shape(entry.shape, record.type.shape)
            entries[to_bytes(key)] = entry.SerializeToString()
            file.write(record.data)
    return entries


def _index(entries: dict[bytes, bytes], shard_count: int) -> bytes:
    header = protos.BundleHeaderProto(num_shards=shard_count, version={"producer": 1})
    return write_table({b"": header.SerializeToString(), **entries})
