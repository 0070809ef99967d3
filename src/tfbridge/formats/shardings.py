"""XLA's shardings, which attributes hold as a serialized `OpSharding` or in HLO's text form."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from google.protobuf.message import DecodeError

from tfbridge.formats import protos
from tfbridge.formats.protos import Message
from tfbridge.ir import Attribute, from_bytes, to_bytes

REPLICATED = ""
"""The attribute for a tensor that every core holds whole."""

_MOST_DEVICES = 1 << 20
_NUMBERS = r"\d{1,9}(?:,\d{1,9})*"
_TEXT = re.compile(
    r"\{(?:(?P<word>replicated|manual)|maximaldevice=(?P<core>\d{1,9})"
    rf"|devices=\[(?P<grid>{_NUMBERS})\]"
    rf"(?:(?P<devices>{_NUMBERS})|<=\[(?P<iota>{_NUMBERS})\](?:T\((?P<order>{_NUMBERS})\))?)"
    r"(?:(?P<partial>last_tile_dim_replicate)"
    r"|last_tile_dims=\{(?P<groups>(?:replicated|manual)(?:,(?:replicated|manual))*)\})?)\}"
)


class Kind(IntEnum):
    """The kinds of sharding, numbered as in `OpSharding`."""

    REPLICATED = 0
    MAXIMAL = 1
    """Whole, on one core."""
    TUPLE = 2
    TILED = 3
    MANUAL = 4
    UNKNOWN = 5
    UNREDUCED = 6


@dataclass(frozen=True)
class Sharding:
    """How a tensor is laid out over devices. Two spellings of one sharding compare equal."""

    kind: Kind
    tiles: tuple[int, ...] = ()
    """Into how many tiles each of the leading dimensions is cut."""
    devices: tuple[int, ...] = ()
    """The cores of each tile in turn, in row-major order; `copies` of them for a tile."""
    groups: tuple[tuple[Kind, int], ...] = ()
    """The kind and size of each further axis of `devices`, which cuts no dimension."""

    @property
    def copies(self) -> int:
        return math.prod(size for _, size in self.groups)

    @property
    def is_replicated(self) -> bool:
        """Whether every core holds all of it."""
        if self.kind is Kind.TILED and self.groups:
            return math.prod(self.tiles) == 1
        return self.kind is Kind.REPLICATED

    @property
    def is_split(self) -> bool:
        return self.kind is Kind.TILED and not self.is_replicated

    @property
    def cuts(self) -> dict[int, int]:
        """The number of tiles along each dimension that has more than one."""
        return {axis: count for axis, count in enumerate(self.tiles) if count > 1}


def on_core(core: int) -> str:
    """The attribute for a tensor that only this logical core holds."""
    message = protos.OpSharding(
        type=Kind.MAXIMAL, tile_assignment_dimensions=[1], tile_assignment_devices=[core]
    )
    return from_bytes(message.SerializeToString())


def sharding_message(attribute: Attribute) -> Message | None:
    """The `OpSharding` in either form; None if it is in neither."""
    if not isinstance(attribute, str):
        return None
    if match := _TEXT.fullmatch("".join(attribute.split())):
        return _from_text(match)
    try:
        return protos.OpSharding.FromString(to_bytes(attribute))
    except DecodeError:
        return None


def read_sharding(attribute: Attribute) -> Sharding | None:
    """None if it cannot be read, or lists other devices than it has tiles for."""
    message = sharding_message(attribute)
    if message is None or not {message.type, *message.last_tile_dims} <= set(Kind):
        return None
    kind, devices = Kind(message.type), _devices(message)
    if kind is Kind.MAXIMAL:
        return Sharding(kind, devices=devices[:1]) if devices else None
    if kind is not Kind.TILED:
        return Sharding(kind)
    grid = tuple(message.tile_assignment_dimensions)
    kinds = [Kind.REPLICATED] if message.replicate_on_last_tile_dim else message.last_tile_dims
    rank = len(grid) - len(kinds)
    if rank < 0 or min(grid, default=0) < 1 or math.prod(grid) != len(devices):
        return None
    groups = tuple(zip(map(Kind, kinds), grid[rank:], strict=True))
    return Sharding(kind, grid[:rank], devices, groups)


def _devices(message: Message) -> tuple[int, ...]:
    """They are listed, or else given as a transposed count from zero."""
    shape, order = list(message.iota_reshape_dims), list(message.iota_transpose_perm)
    if message.tile_assignment_devices or not shape:
        return tuple(message.tile_assignment_devices)
    count = math.prod(shape)
    if min(shape) < 1 or count > _MOST_DEVICES or sorted(order) != list(range(len(shape))):
        return ()
    return tuple(np.arange(count).reshape(shape).transpose(order).ravel().tolist())


def _from_text(match: re.Match[str]) -> Message:
    def numbers(name: str) -> list[int]:
        return [int(each) for each in match[name].split(",")] if match[name] else []

    if match["word"]:
        return protos.OpSharding(type=Kind[match["word"].upper()])
    if match["core"]:
        return protos.OpSharding.FromString(to_bytes(on_core(int(match["core"]))))
    return protos.OpSharding(
        type=Kind.TILED,
        tile_assignment_dimensions=numbers("grid"),
        tile_assignment_devices=numbers("devices"),
        iota_reshape_dims=numbers("iota"),
        iota_transpose_perm=numbers("order") or range(len(numbers("iota"))),
        replicate_on_last_tile_dim=bool(match["partial"]),
        last_tile_dims=[Kind[each.upper()] for each in (match["groups"] or "").split(",") if each],
    )
