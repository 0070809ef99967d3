"""Static linking of the ELF object files that LLVM gives us, which spares a warm start LLVM itself.

Code of the large model has absolute addresses, so it needs very few kinds of relocation.
"""

from __future__ import annotations

import mmap
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

_MAGIC = b"\x7fELF\x02\x01"  # With 64 bits, the least significant byte first.
_HEADER = struct.Struct("<18xH20xQ12xHH")
_SECTION = struct.Struct("<IIQ8xQQIIQ8x")
_SYMBOL = struct.Struct("<IBxHQ8x")
_RELOCATION = struct.Struct("<QIIq")

_SYMBOLS, _RELOCATIONS, _ZEROS = 2, 4, 8  # Types of section.
_WRITABLE, _ALLOCATED = 1, 2
_UNWINDING = b".eh_frame"

_X86_64, _AARCH64 = 62, 183
_ADDRESS = {_X86_64: 1, _AARCH64: 257}
_MOVE_SHIFTS = {264: 0, 266: 16, 268: 32, 269: 48}
"""Of AArch64, where four instructions each hold 16 bits of an address."""
_BRANCHES = (282, 283)
_KNOWN = {
    _X86_64: {_ADDRESS[_X86_64]},
    _AARCH64: {_ADDRESS[_AARCH64], *_MOVE_SHIFTS, *_BRANCHES},
}
# A branch reaches 128 MiB, so it goes by way of `ldr x16, target; br x16`.
_VENEER, _VENEER_CODE = struct.Struct("<IIQ"), (0x58000050, 0xD61F0200)


class NotLinkable(Exception):
    """The files need more of a linker than this one does."""


class _Section(NamedTuple):
    """A section's header."""

    name: int
    type: int
    flags: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int


class _Relocation(NamedTuple):
    """A place in the image that holds an address: of a symbol, or else of an offset there."""

    place: int
    kind: int
    target: str | int
    addend: int


class _Object:
    """One object file."""

    def __init__(self, data: bytes) -> None:
        if not data.startswith(_MAGIC):
            raise NotLinkable("not a 64-bit little-endian ELF file")
        self.data = data
        self.machine, start, count, names = _HEADER.unpack_from(data)
        table = data[start : start + count * _SECTION.size]
        self.sections = list(map(_Section._make, _SECTION.iter_unpack(table)))
        self._names = self.sections[names]
        self.places: dict[int, int] = {}
        """Of its sections in the image, by their numbers."""

    def contents(self, section: _Section) -> bytes:
        if section.type == _ZEROS:
            return bytes(section.size)
        return self.data[section.offset : section.offset + section.size]

    def _string(self, table: _Section, at: int) -> bytes:
        return self.data[table.offset + at : self.data.index(0, table.offset + at)]

    def loaded(self, is_writable: bool) -> Iterator[tuple[int, _Section]]:
        for number, each in enumerate(self.sections):
            is_needed = self._string(self._names, each.name) != _UNWINDING
            if (
                is_needed
                and each.flags & _ALLOCATED
                and bool(each.flags & _WRITABLE) == is_writable
            ):
                yield number, each

    def symbols(self) -> Iterator[tuple[str, bool, int | None]]:
        """Each name, whether other files see it, and its offset if this file has it."""
        for table in (each for each in self.sections if each.type == _SYMBOLS):
            for name, info, section, value in _SYMBOL.iter_unpack(self.contents(table)):
                place = self.places[section] + value if section in self.places else None
                yield self._string(self.sections[table.link], name).decode(), info >> 4 != 0, place

    def relocations(self) -> Iterator[_Relocation]:
        targets = [name if place is None else place for name, _, place in self.symbols()]
        for table in self.sections:
            if table.type == _RELOCATIONS and table.info in self.places:
                for at, kind, symbol, addend in _RELOCATION.iter_unpack(self.contents(table)):
                    if kind not in _KNOWN.get(self.machine, ()):
                        raise NotLinkable(f"relocation {kind} of machine {self.machine}")
                    yield _Relocation(self.places[table.info] + at, kind, targets[symbol], addend)


class Image:
    """Object files laid out as one: variables, and from `code_start` on, code and constants."""

    def __init__(self, files: Sequence[bytes]) -> None:
        objects = list(map(_Object, files))
        self._contents = bytearray()
        self._add_sections(objects, is_writable=True)
        self.code_start = self._append(b"", mmap.PAGESIZE)
        self._add_sections(objects, is_writable=False)
        self.offsets = {
            name: place
            for each in objects
            for name, is_global, place in each.symbols()
            if is_global and place is not None
        }
        self._relocations = [one for each in objects for one in each.relocations()]
        self._veneers = {
            each.place: self._append(bytes(_VENEER.size), _VENEER.size)
            for each in self._relocations
            if each.kind in _BRANCHES
        }
        self.size = len(self._contents)

    def _add_sections(self, objects: Sequence[_Object], is_writable: bool) -> None:
        for each in objects:
            for number, section in each.loaded(is_writable):
                each.places[number] = self._append(each.contents(section), section.alignment or 1)

    def _append(self, data: bytes, alignment: int) -> int:
        self._contents += bytes(-len(self._contents) % alignment) + data
        return len(self._contents) - len(data)

    def at(self, base: int, external: Callable[[str], int]) -> bytearray:
        """Its bytes, for the page at `base`. `external` finds the symbols that it lacks."""
        image = self._contents.copy()

        def fill(place: int, bits: int) -> None:
            (instruction,) = struct.unpack_from("<I", image, place)
            struct.pack_into("<I", image, place, instruction | bits)

        for place, kind, target, addend in self._relocations:
            found = self.offsets.get(target, target) if isinstance(target, str) else target
            address = (external(found) if isinstance(found, str) else base + found) + addend
            if kind in _MOVE_SHIFTS:
                fill(place, (address >> _MOVE_SHIFTS[kind] & 0xFFFF) << 5)
            elif kind in _BRANCHES:
                _VENEER.pack_into(image, self._veneers[place], *_VENEER_CODE, address)
                fill(place, (self._veneers[place] - place) // 4)
            else:
                struct.pack_into("<Q", image, place, address)
        return image
