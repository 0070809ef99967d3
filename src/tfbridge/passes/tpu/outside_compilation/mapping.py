"""Mapped outside compilation: the host of each core runs the ops on that core's shard."""

from collections.abc import Sequence

from tfbridge.analysis.tpu.markers import CORES_PER_REPLICA, XLA_SHARDING
from tfbridge.dialects.tf.attributes import ShapeAttr
from tfbridge.ir import Attribute, Builder, Operation, Type, Value

MAPPED = "_xla_map_outside_compilation"
_TO_SHARD, _TO_FULL = "tf.XlaSpmdFullToShardShape", "tf.XlaSpmdShardToFullShape"


def is_mapped(op: Operation) -> bool:
    return MAPPED in op.attributes


class MappedValues:
    """The values that a mapped op exchanges with the device, split along their first dimension."""

    def __init__(
        self, op: Operation, cluster: Operation, inputs: Sequence[Value], outputs: Sequence[Value]
    ) -> None:
        self._op, self._inputs = op, inputs
        self._cores = cluster.required(CORES_PER_REPLICA, int)
        self._full_types = [each.type for each in outputs]
        self.output_types = [self._shard_type(each.type) for each in outputs]
        self._input_types = [self._shard_type(each.type) for each in inputs]
        shardings = {self._sharding(each) for each in inputs}
        if len(shardings) > 1:
            raise op.error("is mapped over shards, so all its inputs need one sharding")
        if outputs and not inputs:
            raise op.error("is mapped over shards, but has no input to take a sharding from")
        self._attributes: dict[str, Attribute] = {
            "dim": -1,
            "manual_sharding": next(iter(shardings), ""),
            "unspecified_dims": (),
        }

    def split(self, b: Builder) -> list[Value]:
        pairs = zip(self._inputs, self._input_types, strict=True)
        return [b.value(_TO_SHARD, [value], type, **self._attributes) for value, type in pairs]

    def join(self, b: Builder, compute: Operation) -> list[Value]:
        return [
            b.value(_TO_FULL, [shard], type, full_shape=ShapeAttr(type.shape), **self._attributes)
            for shard, type in zip(compute.results, self._full_types, strict=True)
        ]

    def _shard_type(self, type: Type) -> Type:
        if not type.shape:
            raise self._op.error(f"is mapped over shards, so it needs a rank above 0, not {type}")
        first, *rest = type.shape
        if first is not None and first % self._cores:
            raise self._op.error(f"cannot split a {type} evenly over {self._cores} cores")
        return type.with_shape([None if first is None else first // self._cores, *rest])

    def _sharding(self, value: Value) -> str:
        name = "manual_sharding" if value.defined_by(_TO_FULL) else XLA_SHARDING
        sharding = value.op.attributes.get(name) if value.op else None
        if not isinstance(sharding, str):
            raise self._op.error(f"is mapped over shards, so each input needs an {XLA_SHARDING}")
        return sharding
