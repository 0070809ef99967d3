"""Getting a kernel's machine code into this process."""

import ctypes
import mmap
import os
import threading
from collections.abc import Callable, Sequence

from tfbridge.microkernels import prebuilt
from tfbridge.microkernels.elf import Image, NotLinkable
from tfbridge.microkernels.interface import HANDLER, INSTRUCTION_SETS

ObjectFile = Callable[[str, Callable[[], bytes]], bytes]
"""Gives the bytes that are kept under a key, or else those that it has built."""

_CALLEES = {HANDLER: ("layer",)}

_addresses: dict[tuple[str, int], int] = {}
_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    # A child must not inherit LLVM in the middle of its work.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def address_of(symbol: str, vector_bits: int, object_file: ObjectFile) -> int:
    """Each function is compiled or fetched when it is first wanted, and then stays."""
    if (symbol, vector_bits) not in _addresses:
        with _lock:
            if (symbol, vector_bits) not in _addresses:
                names = (symbol, *_CALLEES.get(symbol, ()))
                files = [_code(name, vector_bits, object_file) for name in names]
                _addresses[symbol, vector_bits] = link(files, symbol)
    return _addresses[symbol, vector_bits]


def _code(symbol: str, vector_bits: int, object_file: ObjectFile) -> bytes:
    def build() -> bytes:
        from tfbridge.microkernels.code import compiling

        return compiling.object_file(symbol, vector_bits, INSTRUCTION_SETS[vector_bits])

    path = prebuilt.FOLDER / prebuilt.file_name(symbol, vector_bits)
    return path.read_bytes() if path.exists() else object_file(path.name, build)


def link(files: Sequence[bytes], symbol: str) -> int:
    """Threads may be in the code while Python shuts down, so it is never unloaded."""
    try:
        image = Image(files)
    except NotLinkable:  # As a later LLVM might write them.
        return _link_with_llvm(files, symbol)
    return _map(image) + image.offsets[symbol]


def _map(image: Image) -> int:
    """No page is ever both writable and executable. Linux syncs the instruction cache with it."""
    process, word = ctypes.CDLL(None, use_errno=True), ctypes.c_long

    def external(name: str) -> int:
        return ctypes.cast(process[name], ctypes.c_void_p).value or 0

    def succeeded(result: int) -> int:
        if result == -1:
            raise OSError(ctypes.get_errno(), "cannot map a microkernel's code")
        return result

    process.mmap.restype = word
    flags, writable = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, mmap.PROT_READ | mmap.PROT_WRITE
    base = succeeded(process.mmap(None, word(image.size), writable, flags, -1, word(0)))
    ctypes.memmove(base, bytes(image.at(base, external)), image.size)
    code = word(base + image.code_start), word(image.size - image.code_start)
    succeeded(process.mprotect(*code, mmap.PROT_READ | mmap.PROT_EXEC))
    return base


def _link_with_llvm(files: Sequence[bytes], symbol: str) -> int:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    linker, builder = binding.create_lljit_compiler(), binding.JITLibraryBuilder()
    for each in files:
        builder.add_object_img(each)
    library = builder.add_current_process().export_symbol(symbol).link(linker, symbol)
    address: int = library[symbol]
    library.detach()
    linker.detach()
    return address
