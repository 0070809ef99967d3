"""CRC32C, masked as LevelDB and TensorFlow store it."""

import google_crc32c

_CHUNK = 1 << 18  # The library takes only `bytes`, so copy what fits the processor's cache.


def checksum(*parts: bytes | memoryview) -> int:
    crc = 0
    for part in parts:
        for start in range(0, len(part), _CHUNK):
            crc = google_crc32c.extend(crc, bytes(part[start : start + _CHUNK]))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def checksum_bytes(*parts: bytes | memoryview) -> bytes:
    return checksum(*parts).to_bytes(4, "little")
