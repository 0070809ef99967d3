"""CRC32C, masked as LevelDB and TensorFlow store it."""

import google_crc32c
import numpy as np


def checksum(*parts: bytes | memoryview) -> int:
    crc = 0
    for part in parts:
        # The library refuses a memoryview, but reads an array in place.
        crc = google_crc32c.extend(crc, np.frombuffer(part, np.uint8))
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def checksum_bytes(*parts: bytes | memoryview) -> bytes:
    return checksum(*parts).to_bytes(4, "little")
