"""Our microkernels in this process: whether they suit it, their cache, and XLA's call of one."""

import logging
import os
import platform
import sys
import threading
from collections.abc import Callable
from functools import cache

from tfbridge.errors import Error
from tfbridge.microkernels.interface import HANDLER, TARGET
from tfbridge.microkernels.linking import address_of
from tfbridge.runtime.cache import DiskCache, Entry, digest, processor_features, source_digest

# By the width of a vector: Linux's flags for the instruction set.
_X86_FLAGS = {
    512: {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"},
    256: {"avx2", "bmi1", "bmi2", "f16c", "fma", "movbe"},
}
_NEON_BITS = 128
_SWITCH = "TFBRIDGE_MICROKERNELS"
_lock = threading.Lock()
_log = logging.getLogger("tfbridge")


def vector_bits() -> int:
    """Zero where there is no microkernel for the processor, or the user wants none."""
    if (wanted := os.environ.get(_SWITCH, "1")) not in ("0", "1"):
        raise Error(f"{_SWITCH} must be 0 or 1, not '{wanted}'")
    if wanted == "0" or sys.platform != "linux":
        return 0
    if platform.machine() == "aarch64":  # NEON is a part of that architecture.
        return _NEON_BITS
    flags = set(processor_features().split())
    return next((bits for bits, needed in _X86_FLAGS.items() if needed <= flags), 0)


def register() -> bool:
    """Whether programs may now call it. XLA's backend for the CPU must have been started."""
    with _lock:
        return (bits := vector_bits()) > 0 and _register(bits)


@cache
def _register(bits: int) -> bool:
    import jax

    try:
        handler = address_of(HANDLER, bits, object_file)
        jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(handler), "cpu")
    except (ImportError, OSError, RuntimeError) as error:  # A later XLA may drop our FFI version.
        _log.warning("using XLA's slower convolutions and products: %s", error)
        return False
    return True


def object_file(key: str, build: Callable[[], bytes]) -> bytes:
    disk, key = DiskCache(), digest(source_digest(), key)
    if entry := disk.get(key):
        return entry.blobs[0]
    code = build()
    disk.put(key, Entry(None, [code]))
    return code
