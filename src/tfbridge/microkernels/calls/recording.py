"""Tapes: the launches of a run of ops, recorded for one set of layouts and replayed in one call.

While it records, all memory for results comes from the recorder, so every buffer of a launch is in
an input, in such memory, or a constant. One that is none of these was made by NumPy, whose work a
tape could not repeat.
"""

from __future__ import annotations

import ctypes
import math
from bisect import bisect_right, insort
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from tfbridge.ir import Array
from tfbridge.microkernels.calls import buffers
from tfbridge.microkernels.calls.buffers import FLOAT, empty, is_free, new_block
from tfbridge.microkernels.calls.machine import Launch, replay_of
from tfbridge.microkernels.calls.shapes import Shape
from tfbridge.microkernels.interface import CACHE_LINE, FLOAT_BYTES, MOST_BUFFERS, WORD
from tfbridge.microkernels.objects import ARRAY_DATA
from tfbridge.microkernels.scheduling import ceil

_MOST_SLACK = 8
_MOST_ARENA_BYTES = 64 << 20
# Of what a tape keeps alive, such as a mask that depends on sizes alone.
_MOST_HELD_BYTES = 1 << 20
# The buffers of a replay, by number. The tape's place in them stands for no base at all.
_ABSOLUTE, _ARENA, _STATUS, _FIRST_INPUT = range(4)
_DATA = FLOAT, np.dtype(bool)
_start = attrgetter("start")


class _Region(NamedTuple):
    """Memory that the recorder knows."""

    start: int
    stop: int
    input: int | None = None
    is_block: bool = False
    """Whether it is the recorder's own. If it is neither that nor an input, it is constant."""


class _Place(NamedTuple):
    """Where an array starts."""

    region: _Region
    offset: int


class View(NamedTuple):
    """A result, in one of the blocks that a replay hands over."""

    block: int
    shape: Shape
    offset: int
    strides: Shape


class Tape(NamedTuple):
    """Called with inputs of the recorded layouts, it gives the results, or None if it failed."""

    launch: Launch
    bases: Array
    """For each word of the commands that is an offset, the buffer that it counts from."""
    used_inputs: Sequence[int]
    arena_shape: Shape
    statuses: Shape
    block_shapes: Sequence[Shape]
    results: Sequence[View | Array]
    held: Sequence[object]
    seconds: float
    """What the recorded run took."""

    def __call__(self, inputs: Sequence[Array]) -> list[Array] | None:
        launch, _, used, arena_shape, shape, block_shapes, results, _, _ = self
        blocks, arena = [*map(empty, block_shapes)], empty(arena_shape)
        statuses = np.zeros(shape, np.int64) if shape[0] else arena
        launch(arena, statuses, *[inputs[number] for number in used], *blocks)
        if shape[0] and np.count_nonzero(statuses[:, 0]):
            return None
        return [
            np.ndarray(x.shape, FLOAT, blocks[x.block], x.offset, x.strides)
            if isinstance(x, View)
            else x
            for x in results
        ]


class Recorder:
    """Follows the launches on this thread."""

    def __init__(self, inputs: Sequence[Array], constants: Sequence[Array]) -> None:
        self.is_whole = True
        """Whether a tape could repeat all that has happened."""
        self._regions = [_Region(*_bounds(x), n) for n, x in enumerate(inputs) if x.size]
        self._firsts = list(map(_address, inputs))
        """With a negative stride, an input does not start at its lowest byte."""
        self._regions += [_Region(*_bounds(x)) for x in constants if x.size]
        self._regions.sort(key=_start)
        # A buffer could not be told apart from another input in the same memory.
        self.is_possible = not any(
            other is not each and other.start < each.stop and each.start < other.stop
            for each in self._regions
            if each.input is not None
            for other in self._regions
        )
        self._blocks: list[tuple[Array, int]] = []
        self._commands: list[tuple[Launch, list[_Place | int]]] = []
        self._statuses: list[Array] = []
        self._held: list[Array] = list(constants)
        self._held_bytes = 0

    @contextmanager
    def recording(self) -> Iterator[None]:
        buffers.local.recorder = self
        try:
            yield
        finally:
            buffers.local.recorder = None

    def empty(self, shape: Shape) -> Array:
        """The smallest free block that is not far too large, or else a new one."""
        size = math.prod(shape) * FLOAT_BYTES
        for block in self._blocks:
            if size <= len(block[0]) - CACHE_LINE <= size * _MOST_SLACK and is_free(block):
                return np.ndarray(shape, FLOAT, *block)
        insort(self._blocks, block := new_block(size), key=lambda each: len(each[0]))
        start = _address(block[0]) + block[1]
        if size:
            insort(self._regions, _Region(start, start + size, is_block=True), key=_start)
        return np.ndarray(shape, FLOAT, *block)

    def status_words(self, count: int) -> Array:
        self._statuses.append(words := np.zeros(count, np.int64))
        return words

    def note_constant(self, array: Array) -> None:
        """It is the same on every call with these layouts."""
        if isinstance(array, np.ndarray) and array.size and self._place(array) is None:
            insort(self._regions, _Region(*_bounds(array)), key=_start)
            self._held.append(array)
            self._held_bytes += array.nbytes

    def note_launch(self, launch: Launch, arrays: Sequence[Array]) -> None:
        given = launch.schedule, *arrays
        found: dict[int, _Place | int] = {id(words): n for n, words in enumerate(self._statuses)}
        for each in given:
            if id(each) not in found:
                if each.dtype not in _DATA:
                    self.note_constant(each)  # A schedule or a program.
                self.is_whole &= (place := self._place(each)) is not None
                found[id(each)] = place or 0
        self._commands.append((launch, [found[id(each)] for each in given]))

    def holds(self, array: Array) -> bool:
        """Whether it is in known memory."""
        return not array.size or self._place(array) is not None

    def can_give(self, array: Array) -> bool:
        """Whether it can be a result of the tape. A view of an input cannot."""
        return (place := self._place(array)) is None or place.region.input is None

    def _place(self, array: Array) -> _Place | None:
        address = _address(array)
        for number in reversed(range(bisect_right(self._regions, address, key=_start))):
            if address < (region := self._regions[number]).stop:
                return _Place(region, address - region.start)
        return None

    def tape(self, results: Sequence[Array], seconds: float) -> Tape | None:
        """None if a tape would take too much memory, or this call was not a usual one."""
        places = [self._place(each) if each.size else None for each in results]
        if not self._commands or any(each[0] for each in self._statuses):
            return None
        given = list(dict.fromkeys(x.region for x in places if x and x.region.is_block))
        met = (x.region for _, each in self._commands for x in each if isinstance(x, _Place))
        regions = list(dict.fromkeys(met))
        inputs = [each for each in regions if each.input is not None]
        bases = {each: (n, 0) for n, each in enumerate([*inputs, *given], _FIRST_INPUT)}
        arena_bytes = 0
        for each in regions:
            if each.is_block and each not in bases:
                bases[each] = _ARENA, arena_bytes
                arena_bytes += ceil(each.stop - each.start, CACHE_LINE) * CACHE_LINE
        is_small = arena_bytes <= _MOST_ARENA_BYTES and self._held_bytes <= _MOST_HELD_BYTES
        if not is_small or _FIRST_INPUT + len(inputs) + len(given) > MOST_BUFFERS:
            return None
        statuses = len(self._statuses), max(map(len, self._statuses), default=1)
        views = [
            View(given.index(at.region), x.shape, at.offset, x.strides)
            if at and at.region.is_block
            else _frozen(x)
            for x, at in zip(results, places, strict=True)
        ]
        return Tape(
            *self._replay(bases, statuses[1] * WORD),
            [each.input for each in inputs if each.input is not None],
            (arena_bytes // FLOAT_BYTES,),
            statuses,
            [((each.stop - each.start) // FLOAT_BYTES,) for each in given],
            views,
            self._held,
            seconds,
        )

    def _replay(
        self, bases: dict[_Region, tuple[int, int]], status_bytes: int
    ) -> tuple[Launch, Array]:
        """The launch's schedule is the commands, as the launcher reads them."""
        words: list[int] = []
        counted_from: list[int] = []
        for launch, places in self._commands:
            words += int(launch.target[0]), len(places)
            counted_from += _ABSOLUTE, _ABSOLUTE
            for each in places:
                if isinstance(each, int):
                    base, offset = _STATUS, each * status_bytes
                else:
                    base, start = bases.get(each.region, (_ABSOLUTE, each.region.start))
                    if each.region.input is not None:
                        start = each.region.start - self._firsts[each.region.input]
                    offset = start + each.offset
                words += base, offset
                counted_from += _ABSOLUTE, base
        return replay_of(words, self._commands[0][0]), np.array(counted_from, np.uint8)


def _frozen(array: Array) -> Array:
    """Every replay gives this same array."""
    if isinstance(array, np.ndarray):
        array = array.view()
        array.flags.writeable = False
    return array


def _bounds(array: Array) -> tuple[int, int]:
    if array.flags.c_contiguous:
        return (start := _address(array)), start + array.nbytes
    return byte_bounds(array)


def _address(array: Array) -> int:
    """Read as the launcher does, since NumPy takes several times as long to say."""
    array = np.asarray(array)
    return ctypes.c_size_t.from_address(id(array) + ARRAY_DATA).value
