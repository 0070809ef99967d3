"""Reading a checkpoint through memory maps."""

import mmap
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from tfbridge import files
from tfbridge.errors import Error, Unsupported, did_you_mean
from tfbridge.formats import protos, tensors
from tfbridge.formats.checkpoint import slices
from tfbridge.formats.checkpoint.records import Record, shard_name
from tfbridge.formats.checkpoint.table import read_table
from tfbridge.formats.protos import Message
from tfbridge.formats.recognition import refuse_foreign
from tfbridge.ir import Array, TensorType, from_bytes, to_bytes

_LITTLE_ENDIAN = 0
_FORMAT_VERSION = 1


class Checkpoint:
    """Iterating gives the keys of its tensors."""

    def __init__(self, prefix: files.PathLike, admit: Callable[[Path], Path] = Path) -> None:
        """`admit` may refuse a file, or else gives the path to open."""
        self._admit = admit
        self.prefix = Path(prefix)
        self._index = Path(f"{prefix}.index")
        data = files.read_bytes(admit(self._index))
        try:
            self._entries = read_table(data)
            header = protos.parse_binary("BundleHeaderProto", self._entries.pop(b"", b""), "it")
        except Error as error:
            refuse_foreign(self._index, data)
            raise Error(f"the checkpoint index {self._index} is damaged: {error}") from None
        if header.endianness != _LITTLE_ENDIAN or header.version.min_consumer > _FORMAT_VERSION:
            raise Unsupported(
                f"{self._index} is big-endian or of a newer format; save it again with "
                "TensorFlow 2 on a little-endian machine"
            )
        self._shard_count: int = header.num_shards
        self._shards: dict[int, mmap.mmap | bytes] = {}

    def __iter__(self) -> Iterator[str]:
        # The parts of a partitioned tensor have keys that start with a zero byte.
        return (from_bytes(key) for key in self._entries if not key.startswith(b"\0"))

    def __contains__(self, key: str) -> bool:
        return to_bytes(key) in self._entries

    def type(self, key: str) -> TensorType:
        return self._type(key, self._entry(key))

    def read(self, key: str) -> Array:
        """Checked against its checksum. Numbers stored in one piece are a read-only mapping."""
        entry = self._entry(key)
        if not entry.slices:
            return self._decode(key, entry)
        type, parts = self._type(key, entry), list(self._parts(key, entry))
        arrays = [self._decode(key, part) for _, part in parts]
        if sum(array.size for array in arrays) != type.size:
            raise self._fault(key, "its slices do not add up to the whole")
        whole, covered = np.empty(type.dims, type.dtype), np.zeros(type.dims, bool)
        for (region, _), array in zip(parts, arrays, strict=True):
            if whole[region].shape != array.shape or array.dtype != whole.dtype:
                raise self._fault(key, "a slice does not match its place")
            whole[region], covered[region] = array, True
        if not covered.all():
            raise self._fault(key, "its slices overlap")
        return whole

    def record(self, key: str) -> Record | None:
        """The stored bytes, to copy as they are; None for a tensor that is stored in slices."""
        entry = self._entry(key)
        return None if entry.slices else self._record(key, entry)

    def release(self, key: str) -> None:
        """Gives the tensor's pages back to the system. Arrays stay valid, and page in again."""
        entry = self._entry(key)
        for part in [part for _, part in self._parts(key, entry)] or [entry]:
            shard = self._shards.get(part.shard_id)
            if isinstance(shard, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
                start = part.offset - part.offset % mmap.PAGESIZE
                if 0 <= start < len(shard) and part.size > 0:
                    shard.madvise(mmap.MADV_DONTNEED, start, part.offset + part.size - start)

    def _fault(self, key: str, problem: object, entry: Message = None) -> Error:
        file = self._index if entry is None else self._shard_path(entry)
        if entry is not None and entry.shard_id in self._shards:
            refuse_foreign(file, self._shards[entry.shard_id][:64])
        return Error(f"cannot read the tensor '{key}' from {file}: {problem}")

    def _entry(self, key: str, stored_as: bytes | None = None) -> Message:
        if (data := self._entries.get(stored_as or to_bytes(key))) is None:
            hint = " in full" if stored_as else did_you_mean(key, self)
            raise Error(f"{self._index} does not hold the tensor '{key}'{hint}")
        return protos.parse_binary("BundleEntryProto", data, f"'{key}' in {self._index}")

    def _type(self, key: str, entry: Message) -> TensorType:
        try:
            return tensors.static_type(entry.dtype, entry.shape)
        except Error as error:
            raise self._fault(key, error) from None

    def _parts(self, key: str, entry: Message) -> Iterator[tuple[slices.Region, Message]]:
        for extents in map(slices.extents_of, entry.slices):
            shape = self._type(key, entry).dims
            try:
                region = slices.region_of(extents, shape)
            except Error as error:
                raise self._fault(key, error) from None
            yield region, self._entry(key, slices.slice_key(to_bytes(key), extents))

    def _decode(self, key: str, entry: Message) -> Array:
        record = self._record(key, entry)
        try:
            return record.decode()
        except Error as error:
            raise self._fault(key, error, entry) from None

    def _record(self, key: str, entry: Message) -> Record:
        try:
            shard = self._shard(entry)
        except OSError as error:
            raise self._fault(key, error.strerror, entry) from None
        end = entry.offset + entry.size
        if not 0 <= entry.offset <= end <= len(shard):
            problem = f"the file is cut short: it has {len(shard)} bytes, and needs {end}"
            raise self._fault(key, problem, entry)
        return Record(self._type(key, entry), memoryview(shard)[entry.offset : end], entry.crc32c)

    def _shard_path(self, entry: Message) -> Path:
        return Path(shard_name(self.prefix, entry.shard_id, self._shard_count))

    def _shard(self, entry: Message) -> mmap.mmap | bytes:
        if entry.shard_id not in self._shards:
            with self._admit(self._shard_path(entry)).open("rb") as file:
                is_empty = not file.read(1)  # An empty file cannot be mapped.
                self._shards[entry.shard_id] = (
                    b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
                )
        return self._shards[entry.shard_id]
