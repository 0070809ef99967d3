"""Dealing a cluster's inputs out to its logical cores, and putting their outputs together."""

from collections.abc import Mapping, Sequence

from tfbridge.analysis.tpu.dataflow import PARTITIONED_INPUT, PARTITIONED_OUTPUT, shards_of
from tfbridge.analysis.tpu.markers import INPUT_SHARDINGS, OUTPUT_SHARDINGS
from tfbridge.dialects import tf
from tfbridge.dialects.tf.calls import stored_attributes
from tfbridge.formats.shardings import Kind, Sharding, read_sharding
from tfbridge.ir import Attribute, Builder, Dim, IntAttr, Operation, Type, Value, i32, i64

_WEIGHT_DISTRIBUTION = "_ici_weight_distribution_mlir_bridge_marker"


class Shards:
    """The inputs and outputs of each logical core.

    For a `cluster_func` whose shardings are known to be readable.
    """

    def __init__(self, cluster: Operation, cores: int) -> None:
        self._cluster, self._cores = cluster, cores
        self._inputs = self._read(INPUT_SHARDINGS, "input", cluster.operands)
        self._outputs = self._read(OUTPUT_SHARDINGS, "output", cluster.results)

    def inputs(self, b: Builder) -> list[list[Value]]:
        """The operands of each core. Tiled inputs are split here."""
        operands: list[list[Value]] = [[] for _ in range(self._cores)]
        for value, sharding in zip(self._cluster.operands, self._inputs, strict=True):
            cores = holders(sharding, self._cores)
            if partitioned := value.defined_by(PARTITIONED_INPUT):
                self._check_everywhere(partitioned, sharding)
                pieces = shards_of(partitioned, self._cores)
            elif sharding.is_split:
                tiles = split_tiles(b, value, sharding)
                pieces = [tile for tile in tiles for _ in range(sharding.copies)]
            else:
                pieces = [value] * len(cores)
            for core, piece in zip(cores, pieces, strict=True):
                operands[core].append(piece)
        return operands

    def output_types(self) -> list[list[Type]]:
        """The result types of each core."""
        types: list[list[Type]] = [[] for _ in range(self._cores)]
        for type, sharding in zip(self._cluster.result_types, self._outputs, strict=True):
            for axis, count in sharding.cuts.items():
                type = _resized(type, axis, _tile_size(type, axis, count))
            for core in holders(sharding, self._cores):
                types[core].append(type)
        return types

    def replace_outputs(self, b: Builder, results: Sequence[Sequence[Value]]) -> None:
        """Points the users of the cluster at the `results` of its cores. Tiles are joined here."""
        remaining = [iter(each) for each in results]
        for result, sharding in zip(self._cluster.results, self._outputs, strict=True):
            pieces = [next(remaining[core]) for core in holders(sharding, self._cores)]
            if partitioned := next((u for u in result.users if u.name == PARTITIONED_OUTPUT), None):
                if result.use_count > 1:
                    raise partitioned.error("must be the only user of a TPU computation's result")
                self._check_everywhere(partitioned, sharding)
                if len(partitioned.results) != len(pieces):
                    raise partitioned.error(f"needs {len(pieces)} results, one for each core")
                partitioned.replace(pieces)
            elif sharding.is_split:
                result.replace_uses(
                    join_tiles(b, pieces[:: sharding.copies], sharding, result.type)
                )
            else:
                result.replace_uses(pieces[0])

    def _read(self, name: str, noun: str, values: Sequence[Value]) -> list[Sharding]:
        shardings = []
        for number, attribute in enumerate(self._cluster.attributes[name]):
            sharding = read_sharding(attribute)
            assert sharding is not None
            if self._cores == 1 and not sharding.is_split:
                sharding = Sharding(Kind.REPLICATED)
            if fault := sharding_fault(sharding, values[number].type, self._cores):
                raise self._cluster.error(f"has a sharding for {noun} {number} that {fault}")
            shardings.append(sharding)
        return shardings

    def _check_everywhere(self, partitioned: Operation, sharding: Sharding) -> None:
        if sharding.kind is Kind.MAXIMAL:
            raise self._cluster.error(f"keeps the value of a '{partitioned.name}' on just one core")


def sharding_fault(sharding: Sharding, type: Type, cores: int) -> str | None:
    """Why it cannot deal a value out to so many cores."""
    if sharding.kind not in (Kind.REPLICATED, Kind.MAXIMAL, Kind.TILED):
        return f"is {sharding.kind.name.lower()}, and so gives no core its part"
    if sharding.kind is Kind.MAXIMAL and sharding.devices[0] not in range(cores):
        return f"names core {sharding.devices[0]}, but a replica has {cores} cores"
    if sharding.is_split and sorted(sharding.devices) != list(range(cores)):
        return f"is for the cores {list(sharding.devices)}, but a replica has {cores}"
    if type.rank is not None and max(sharding.cuts, default=-1) >= type.rank:
        return f"cuts a dimension that {type} lacks"
    return None


def holders(sharding: Sharding, cores: int) -> Sequence[int]:
    """The cores that hold a part, in the order of the tiles."""
    is_listed = sharding.kind is Kind.MAXIMAL or sharding.is_split
    return sharding.devices if is_listed else range(cores)


def _size(type: Type, axis: int) -> Dim:
    return None if type.shape is None else type.shape[axis]


def _tile_size(type: Type, axis: int, count: int) -> Dim:
    """Tiles are equal, so the last may be padded."""
    size = _size(type, axis)
    return None if size is None else -(-size // count)


def _resized(type: Type, axis: int, size: Dim) -> Type:
    if type.shape is None:
        return type
    return type.with_shape((*type.shape[:axis], size, *type.shape[axis + 1 :]))


def split_tiles(b: Builder, value: Value, sharding: Sharding) -> list[Value]:
    """The tiles, in row-major order."""
    marks = stored_attributes(value.op, _WEIGHT_DISTRIBUTION) if value.op else {}
    tiles = [value]
    for axis, count in sharding.cuts.items():
        tiles = [part for tile in tiles for part in _cut(b, tile, axis, count, marks)]
    return tiles


def _cut(
    b: Builder, value: Value, axis: int, count: int, marks: Mapping[str, Attribute]
) -> Sequence[Value]:
    type = value.type
    size, tile = _size(type, axis), _tile_size(type, axis, count)
    if size and tile and (missing := tile * count - size):
        amounts = [[0, missing if each == axis else 0] for each in range(type.rank or 0)]
        operands = [value, tf.constant(b, amounts, i64)]
        value = b.value("tf.Pad", operands, _resized(type, axis, tile * count), **marks)
    dimension = tf.constant(b, axis)
    if dimension.op is not None:
        dimension.op.attributes |= marks
    types, attributes = [_resized(type, axis, tile)] * count, {"num_split": IntAttr(count, i32)}
    return b.create("tf.Split", [dimension, value], types, {**attributes, **marks}).results


def join_tiles(b: Builder, tiles: list[Value], sharding: Sharding, whole: Type) -> Value:
    for axis, count in reversed(sharding.cuts.items()):
        type, size = tiles[0].type, _size(tiles[0].type, axis)
        type = _resized(type, axis, None if size is None else size * count)
        rows = [tiles[start : start + count] for start in range(0, len(tiles), count)]
        tiles = [b.value("tf.Concat", [tf.constant(b, axis), *row], type) for row in rows]
    (joined,) = tiles
    if whole.shape is None or joined.type.shape == whole.shape:
        return joined
    sizes = [-1 if each is None else each for each in whole.shape]
    bounds = [tf.constant(b, [0] * len(sizes), i64), tf.constant(b, sizes, i64)]
    return b.value("tf.Slice", [joined, *bounds], whole)
