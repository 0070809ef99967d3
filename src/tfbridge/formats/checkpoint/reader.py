"""Reading a checkpoint through memory maps."""

import math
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
    """An open checkpoint. Iterating gives the keys of its tensors."""

    def __init__(
        self, prefix: files.PathLike, map_file: Callable[[Path], files.Contents] = files.map_file
    ) -> None:
        self._map_file = map_file
        self.prefix = Path(prefix)
        self._index = Path(f"{prefix}.index")
        data = map_file(self._index)[:]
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
        self._shards: dict[int, files.Contents] = {}
        self._whole: tuple[str, Array] | None = None
        """The last tensor that a slice was taken of, so that all its slices cost one checksum."""

    def __iter__(self) -> Iterator[str]:
        # The parts of a partitioned tensor have keys that start with a zero byte.
        return (from_bytes(key) for key in self._entries if not key.startswith(b"\0"))

    def __contains__(self, key: str) -> bool:
        return to_bytes(key) in self._entries

    def type(self, key: str) -> TensorType:
        return self._type(key, self._entry(key))

    def read(self, key: str, slice_spec: str = "") -> Array:
        """Checked against its checksum. Numbers stored in one piece are a read-only mapping."""
        entry = self._entry(key)
        if not entry.slices and not slice_spec:
            return self._decode(key, entry)
        type, region = self._type(key, entry), self._region(key, entry, slice_spec)
        if not entry.slices:
            if (whole := self._whole) is None or whole[0] != key:
                whole = self._whole = key, self._decode(key, entry)
            return whole[1][region]
        parts = self._parts(key, entry, region)
        arrays = [self._decode(key, part) for _, part in parts]
        for (place, _), array in zip(parts, arrays, strict=True):
            if array.shape != slices.shape_of(place) or array.dtype != type.dtype:
                raise self._fault(key, "a slice does not match its place")
            if place == region:
                return array
        return self._assembled(key, region, [place for place, _ in parts], arrays)

    def _assembled(
        self, key: str, region: slices.Region, places: list[slices.Region], arrays: list[Array]
    ) -> Array:
        shape, shared = slices.shape_of(region), [slices.overlap(each, region) for each in places]
        if sum(math.prod(slices.shape_of(each)) for each in shared) != math.prod(shape):
            raise self._fault(key, "its slices do not add up to the whole")
        whole, covered = np.empty(shape, self.type(key).dtype), np.zeros(shape, bool)
        for common, place, array in zip(shared, places, arrays, strict=True):
            target = slices.within(common, region)
            whole[target], covered[target] = array[slices.within(common, place)], True
        if not covered.all():
            raise self._fault(key, "its slices overlap")
        return whole

    def _region(self, key: str, entry: Message, slice_spec: str) -> slices.Region:
        dims = self._type(key, entry).dims
        if not slice_spec:
            return tuple(slice(0, size) for size in dims)
        shape, region = slices.parse_slice_spec(slice_spec)
        if shape != dims:
            raise self._fault(key, f"it has the shape {list(dims)}, not {list(shape)}")
        return region

    def record(self, key: str) -> Record | None:
        """The stored bytes, to copy as they are; None for a tensor that is stored in slices."""
        entry = self._entry(key)
        return None if entry.slices else self._record(key, entry)

    def release(self, key: str, slice_spec: str = "") -> None:
        """Gives the tensor's pages back to the system. Arrays stay valid, and page in again."""
        entry = self._entry(key)
        parts = entry.slices and self._parts(key, entry, self._region(key, entry, slice_spec))
        for part in [part for _, part in parts] or [entry]:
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

    def _parts(
        self, key: str, entry: Message, wanted: slices.Region
    ) -> list[tuple[slices.Region, Message]]:
        """The stored slices that have an element in `wanted`."""
        shape, found = self._type(key, entry).dims, []
        for extents in map(slices.extents_of, entry.slices):
            try:
                region = slices.region_of(extents, shape)
            except Error as error:
                raise self._fault(key, error) from None
            if 0 not in slices.shape_of(slices.overlap(region, wanted)):
                found.append((region, self._entry(key, slices.slice_key(to_bytes(key), extents))))
        return found

    def _decode(self, key: str, entry: Message) -> Array:
        record = self._record(key, entry)
        try:
            return record.decode()
        except Error as error:
            raise self._fault(key, error, entry) from None

    def _record(self, key: str, entry: Message) -> Record:
        try:
            shard = self._shard(entry)
        except Error as error:
            raise type(error)(f"{error}; it holds the tensor '{key}'") from None
        end = entry.offset + entry.size
        if not 0 <= entry.offset <= end <= len(shard):
            problem = f"the file is cut short: it has {len(shard)} bytes, and needs {end}"
            raise self._fault(key, problem, entry)
        data = memoryview(shard).toreadonly()[entry.offset : end]
        return Record(self._type(key, entry), data, entry.crc32c)

    def _shard_path(self, entry: Message) -> Path:
        return Path(shard_name(self.prefix, entry.shard_id, self._shard_count))

    def _shard(self, entry: Message) -> files.Contents:
        if entry.shard_id not in self._shards:
            self._shards[entry.shard_id] = self._map_file(self._shard_path(entry))
        return self._shards[entry.shard_id]
