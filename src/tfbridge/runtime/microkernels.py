"""Making our microkernel known to XLA, on the processors that it suits."""

import logging
import os
import platform
import threading
from functools import cache
from typing import Any

from tfbridge.errors import Error
from tfbridge.microkernels.interface import HANDLER, TARGET, TILES
from tfbridge.runtime.cache import DiskCache, Entry, digest, processor_features, source_digest

# By the width of a vector: LLVM's name for the instruction set, and Linux's flags for it.
_INSTRUCTION_SETS = {
    512: ("x86-64-v4", {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}),
    256: ("x86-64-v3", {"avx2", "bmi1", "bmi2", "f16c", "fma", "movbe"}),
}
_SWITCH = "TFBRIDGE_MICROKERNELS"
_lock = threading.Lock()
_log = logging.getLogger("tfbridge")


def vector_bits() -> int:
    """Zero where there is no microkernel for the processor, or the user wants none."""
    if (wanted := os.environ.get(_SWITCH, "1")) not in ("0", "1"):
        raise Error(f"{_SWITCH} must be 0 or 1, not '{wanted}'")
    if wanted == "0" or platform.machine() != "x86_64":
        return 0
    flags = set(processor_features().split())
    return next((bits for bits, (_, needed) in _INSTRUCTION_SETS.items() if needed <= flags), 0)


def register() -> bool:
    """Whether programs may now call it. XLA's backend for the CPU must have been started."""
    with _lock:
        return (bits := vector_bits()) > 0 and _register(bits)


@cache
def _register(bits: int) -> bool:
    import jax

    try:
        handler = _link(_object_file(bits), HANDLER)
        jax.ffi.register_ffi_target(TARGET, jax.ffi.pycapsule(handler), "cpu")
    except (ImportError, OSError, RuntimeError) as error:  # A later XLA may drop our FFI version.
        _log.warning("using XLA's slower convolutions and products: %s", error)
        return False
    return True


def _object_file(bits: int) -> bytes:
    import llvmlite

    disk, key = DiskCache(), digest(source_digest(), HANDLER, bits, llvmlite.__version__)
    if entry := disk.get(key):
        return entry.blobs[0]
    from tfbridge.microkernels.compiling import object_file

    code = object_file(TILES[bits], _INSTRUCTION_SETS[bits][0])
    disk.put(key, Entry(None, [code]))
    return code


def _link(code: bytes, symbol: str) -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    linker = binding.create_lljit_compiler()
    builder = binding.JITLibraryBuilder().add_object_img(code).add_current_process()
    library = builder.export_symbol(symbol).link(linker, symbol)
    address = library[symbol]
    # XLA's threads may be in the code while Python shuts down, so it is never unloaded.
    library.detach()
    linker.detach()
    return address
