"""The sorted table, in LevelDB's layout, that is a checkpoint's index."""

import struct
from collections.abc import Iterable, Iterator, Mapping

from tfbridge.errors import Error
from tfbridge.formats.checkpoint.checksum import checksum_bytes
from tfbridge.formats.varints import read_varints, varints

_MAGIC = struct.pack("<Q", 0xDB4775248B80FB57)
_HANDLES_SIZE = 40
_TRAILER_SIZE = 5
_PLAIN, _SNAPPY = b"\0", b"\1"
_MOST_EXPANSION = 22  # At best, Snappy spells a copy of 64 bytes in 3.
_ENTRIES_IN_BLOCK = 256
MAX_KEY_BYTES = 1 << 14
"""Keys share prefixes, so without a limit a small index could spell gigabytes of them."""


def read_table(data: bytes) -> dict[bytes, bytes]:
    if len(data) < _HANDLES_SIZE + len(_MAGIC) or not data.endswith(_MAGIC):
        raise Error("it is cut short, or is not an index at all")
    (_, _, *index), _ = read_varints(data, 4, len(data) - len(_MAGIC) - _HANDLES_SIZE)
    table: dict[bytes, bytes] = {}
    end = 0
    for _, handle in _entries(_block(data, *index)):
        (offset, size), _ = read_varints(handle, 2)
        if offset < end:
            raise Error("its blocks overlap")
        end = offset + size + _TRAILER_SIZE
        table.update(_entries(_block(data, offset, size)))
    return table


def _block(data: bytes, offset: int, size: int) -> bytes:
    end = offset + size
    if end + _TRAILER_SIZE > len(data):
        raise Error("a block lies beyond its end")
    contents, compression = data[offset:end], data[end : end + 1]
    if checksum_bytes(contents, compression) != data[end + 1 : end + _TRAILER_SIZE]:
        raise Error(f"the block at byte {offset} fails its checksum")
    if compression not in (_PLAIN, _SNAPPY):
        raise Error(f"the block at byte {offset} is compressed in an unknown way")
    return contents if compression == _PLAIN else _decompressed(contents)


def _decompressed(block: bytes) -> bytes:
    import cramjam  # Only early releases of TensorFlow compressed the index.

    (size,), _ = read_varints(block, 1)
    if size > _MOST_EXPANSION * len(block):  # The library allocates the stated size first.
        raise Error(f"a compressed block states {size} bytes, more than it can hold")
    try:
        return bytes(cramjam.snappy.decompress_raw(block))
    except cramjam.DecompressionError as error:
        raise Error(f"a compressed block cannot be read: {error}") from None


def _entries(block: bytes) -> Iterator[tuple[bytes, bytes]]:
    end = len(block) - 4 * (1 + int.from_bytes(block[-4:], "little"))
    position, key = 0, b""
    while position < end:
        (shared, fresh, size), position = read_varints(block, 3, position)
        if shared > len(key) or shared + fresh > MAX_KEY_BYTES:
            raise Error("a key has an impossible length")
        key = key[:shared] + block[position : position + fresh]
        position += fresh + size
        yield key, block[position - size : position]
    if position != end:
        raise Error("an entry runs over the end of its block")


def write_table(table: Mapping[bytes, bytes]) -> bytes:
    output = bytearray()

    def add_block(entries: Iterable[tuple[bytes, bytes]]) -> bytes:
        """No key shares a prefix, so each is a place to restart at. Returns the handle."""
        block, restarts = bytearray(), []
        for key, value in entries:
            restarts.append(len(block))
            block += varints(0, len(key), len(value)) + key + value
        restarts = restarts or [0]
        block += struct.pack(f"<{len(restarts) + 1}I", *restarts, len(restarts))
        handle = varints(len(output), len(block))
        output.extend(block + _PLAIN + checksum_bytes(bytes(block), _PLAIN))
        return handle

    entries = sorted(table.items())
    chunks = [entries[n : n + _ENTRIES_IN_BLOCK] for n in range(0, len(entries), _ENTRIES_IN_BLOCK)]
    index = [(chunk[-1][0], add_block(chunk)) for chunk in chunks]
    handles = add_block([]) + add_block(index)
    return bytes(output) + handles.ljust(_HANDLES_SIZE, b"\0") + _MAGIC
