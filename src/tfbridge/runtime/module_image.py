"""A module in a form that can be stored or sent, and that loads far faster than text.

It is a pickle, so it is only for what is trusted as code is: the cache, and our own processes.
"""

from __future__ import annotations

import dataclasses
import io
import pickle
from collections.abc import Sequence
from functools import cache
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from tfbridge.gc_pause import paused_gc
from tfbridge.ir import Block, DenseElements, Location, Operation, Region, Type, Value

_LARGEST_INLINE = 4096


class ModuleImage(NamedTuple):
    """Its ops, with locations, and then the bytes of each large constant."""

    blobs: Sequence[bytes]

    @classmethod
    def of(cls, module: Operation) -> ModuleImage:
        file, large = io.BytesIO(), list[pickle.PickleBuffer]()
        with paused_gc():
            _Pickler(file, protocol=5, buffer_callback=large.append).dump(_flattened(module))
        return cls([file.getvalue(), *[each.raw().tobytes() for each in large]])

    def load(self) -> Operation:
        with paused_gc():
            return _assembled(pickle.loads(self.blobs[0], buffers=self.blobs[1:]))


def _flattened(module: Operation) -> list[Any]:
    """A row for each op, outer ones first. Values and blocks are numbered in that order, since
    pickling the ops themselves would recurse along every chain of uses."""
    ops = [module, *module.walk()]
    values: list[Value] = []
    blocks: list[Block] = []
    for op in ops:
        own = [block for region in op.regions for block in region.blocks]
        blocks += own
        values += [*op.results, *[each for block in own for each in block.arguments]]
    numbers: dict[object, int] = dict(zip(values, count())) | dict(zip(blocks, count()))
    return [
        (
            op.name,
            op.result_types,
            op.attributes,
            op.location,
            [list(map(_arguments, region.blocks)) for region in op.regions],
            None if op is module else numbers[op.parent],
            [numbers[each] for each in op.operands],
            [numbers[each] for each in op.successors],
        )
        for op in ops
    ]


def _arguments(block: Block) -> list[tuple[Type, Location]]:
    return [(each.type, each.location) for each in block.arguments]


def _assembled(rows: list[Any]) -> Operation:
    ops: list[Operation] = []
    values: list[Value] = []
    blocks: list[Block] = []
    for name, types, attributes, location, regions, parent, _, _ in rows:
        op = Operation(name, (), types, attributes, [Region() for _ in regions], location=location)
        ops.append(op if parent is None else blocks[parent].append(op))
        values += op.results
        for region, signatures in zip(op.regions, regions, strict=True):
            for arguments in signatures:
                blocks.append(block := region.append(Block()))
                values += [block.add_argument(*each) for each in arguments]
    for op, (*_, operands, successors) in zip(ops, rows, strict=True):  # A use may come first.
        op.set_operands([values[each] for each in operands])
        op.successors = tuple([blocks[each] for each in successors])
    return ops[0]


class _Pickler(pickle.Pickler):
    """Types go through their constructors, which intern them, and splats stay one element."""

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, DenseElements):
            array = item.array.flat[:1] if item.is_splat else item.array
            if array.dtype == object:
                return _dense, (array.flatten(), item.type)
            data = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data
            is_large = array.nbytes > _LARGEST_INLINE
            return _dense, (pickle.PickleBuffer(data) if is_large else bytes(data), item.type)
        if isinstance(item, (Type, Location)) and type(item).__reduce__ is object.__reduce__:
            kind: Any = type(item)
            return kind, tuple([getattr(item, name) for name in _parameters(kind)])
        return NotImplemented


@cache
def _parameters(kind: Any) -> list[str]:
    return [each.name for each in dataclasses.fields(kind) if each.init]


def _dense(data: Any, type: Type) -> DenseElements:
    flat = data if isinstance(data, np.ndarray) else np.frombuffer(data, type.dtype)
    return DenseElements(flat.reshape(() if flat.size == 1 else type.dims), type)
