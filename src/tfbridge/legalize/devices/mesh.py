"""The devices of a program as a mesh, and shardings in Shardy's spelling."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from tfbridge.formats.shardings import Sharding
from tfbridge.ir import Array, Block, Builder, OpaqueAttribute, Operation, Region, Value
from tfbridge.passes.replicas.marks import FUNCTION_CORES, FUNCTION_REPLICAS

REPLICA = "replica"


class Mesh(NamedTuple):
    """A program's devices, as named axes.

    Device `replica * cores + core`. The cores have an axis for each prime factor.
    """

    replicas: int = 1
    cores: int = 1

    @property
    def size(self) -> int:
        return self.replicas * self.cores

    @property
    def core_axes(self) -> dict[str, int]:
        sizes, left = [], self.cores
        while left > 1:
            sizes.append(next(each for each in range(2, left + 1) if not left % each))
            left //= sizes[-1]
        return {f"core{number}": size for number, size in enumerate(sizes)}

    @property
    def axes(self) -> dict[str, int]:
        return {REPLICA: self.replicas, **self.core_axes}

    def devices_of(self, groups: Array) -> Array:
        """From rows of replicas to rows of devices: a row for each core."""
        spread = groups[:, None, :] * self.cores + np.arange(self.cores)[:, None]
        rows: Array = spread.reshape(-1, groups.shape[1])
        return rows

    def _spell(self, dimensions: Sequence[Sequence[str]]) -> str:
        """`?` among the axes of a dimension leaves the rest to the partitioner."""
        axes = ", ".join(f'"{name}"={size}' for name, size in self.axes.items())
        cuts = (", ".join(a if a == "?" else f'"{a}"' for a in each) for each in dimensions)
        return f"<mesh<[{axes}]>, [{', '.join(f'{{{each}}}' for each in cuts)}]>"

    def sharding(self, sharding: Sharding, rank: int, free: Collection[int]) -> OpaqueAttribute:
        """The `free` dimensions may be cut further."""
        cuts = self._cutting_axes(sharding)
        dimensions = [[*cuts.get(at, ()), *(["?"] if at in free else [])] for at in range(rank)]
        return OpaqueAttribute(f"#sdy.sharding{self._spell(dimensions)}")

    def _cutting_axes(self, sharding: Sharding) -> dict[int, list[str]]:
        """Tiles go to the stated cores where axes can say so, and otherwise to others."""
        unused, cuts = self.core_axes, dict[int, list[str]]()
        sizes = list(unused.values())
        strides = {name: math.prod(sizes[n + 1 :]) for n, name in enumerate(unused)}
        for at, count in sharding.cuts.items():
            step = math.prod(sharding.tiles[at + 1 :]) * sharding.copies
            while fitting := [name for name, size in unused.items() if not count % size]:
                stride = sharding.devices[step] - sharding.devices[0]
                name = next((each for each in fitting if strides[each] == stride), fitting[-1])
                cuts.setdefault(at, []).insert(0, name)
                size = unused.pop(name)
                count, step = count // size, step * size
        return cuts

    def manual_computation(
        self, b: Builder, axes: Collection[str], given: Sequence[Value], body: Block
    ) -> Operation:
        """Has each device along `axes` run `body` on the whole of what it is `given`.

        They must all return the same.
        """
        free = ["?"] if set(axes) == {REPLICA} and self.cores > 1 else []

        def whole(values: Sequence[Value]) -> OpaqueAttribute:
            spelled = (self._spell([free] * len(each.type.dims)) for each in values)
            return OpaqueAttribute(f"#sdy.sharding_per_value<[{', '.join(spelled)}]>")

        returned, names = body.terminator.operands, ", ".join(f'"{each}"' for each in axes)
        attributes = {
            "in_shardings": whole(given),
            "out_shardings": whole(returned),
            "manual_axes": OpaqueAttribute(f"#sdy<manual_axes{{{names}}}>"),
        }
        types = [each.type for each in returned]
        return b.create("sdy.manual_computation", given, types, attributes, [Region(body)])


def mesh_of(function: Operation) -> Mesh:
    counts = (function.attributes.get(name, 1) for name in (FUNCTION_REPLICAS, FUNCTION_CORES))
    return Mesh(*map(int, counts))
