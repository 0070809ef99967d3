"""Normalization of shardings, so that lowering meets them in one form."""

from tfbridge.analysis.tpu.markers import XLA_SHARDING, XLA_SHARDING_V2
from tfbridge.dialects import tf_device
from tfbridge.ir import Attribute, Builder, Operation, Value, function_pass
from tfbridge.passes.replicas.marks import SHARDING


@function_pass("tfbridge-spell-shardings")
def spell_shardings(function: Operation) -> None:
    """Turns a sharding that an op in a cluster has as an attribute into an `XlaSharding` op."""
    for cluster in function.walk(tf_device.CLUSTER):
        for op in cluster.walk():
            stated = stated_sharding(op)
            if op.name != SHARDING and stated is not None and len(op.results) == 1:
                annotate(Builder.after(op), op.result, stated)


def stated_sharding(op: Operation) -> Attribute | None:
    names = XLA_SHARDING_V2, XLA_SHARDING, *(["sharding"] if op.name == SHARDING else [])
    return next((op.attributes[name] for name in names if name in op.attributes), None)


def annotate(b: Builder, value: Value, sharding: Attribute) -> None:
    """All uses of `value` must come after `b`. Handles have no sharding."""
    if value.type.dtype != object:
        annotated = sharded(b, value, sharding)
        value.replace_uses(annotated, lambda user: user is not annotated.op)


def sharded(b: Builder, value: Value, sharding: Attribute) -> Value:
    return b.create(SHARDING, [value], [value.type], {XLA_SHARDING: sharding}).result
