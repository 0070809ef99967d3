"""Infeed and outfeed, the queues between a device and its host."""

from collections.abc import Sequence

from google.protobuf.message import DecodeError

from tfbridge.analysis.tpu.markers import SHARDING
from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.formats import protos
from tfbridge.formats.shardings import Kind
from tfbridge.ir import Attribute, Operation, Value, from_bytes, to_bytes
from tfbridge.ir.types import OpaqueType
from tfbridge.legalize.dynamic import dynamic_lowering
from tfbridge.legalize.structure import stored_type

_TOKEN = OpaqueType("!stablehlo.token")
_INFEED, _OUTFEED = "stablehlo.infeed", "stablehlo.outfeed"


def _token(b: HloBuilder, op: Operation) -> Value:
    """That of the block's last feed, which keeps them in order."""
    earlier = op.previous
    while earlier is not None and earlier.name not in (_INFEED, _OUTFEED):
        earlier = earlier.previous
    return b.hlo("create_token", (), _TOKEN) if earlier is None else earlier.results[-1]


@dynamic_lowering("tf.InfeedDequeue", "tf.InfeedDequeueTuple")
def _infeed(b: HloBuilder, op: Operation) -> Sequence[Value]:
    if not all(type.is_static for type in op.result_types):
        raise Declined("needs static shapes for its results")
    attributes: dict[str, Attribute] = {"infeed_config": ""}
    if "layouts" in op.attributes:
        attributes["layout"] = op.attributes["layouts"]
    if "_XlaSharding" in op.attributes:
        attributes[SHARDING] = _with_token(op.attributes["_XlaSharding"])
    types = [*map(stored_type, op.result_types), _TOKEN]
    return b.create(_INFEED, [_token(b, op)], types, attributes).results[:-1]


def _with_token(text: str) -> str:
    """A tuple of shardings gets one more, for the token."""
    if text.startswith("{{"):
        return text[:-1] + ", {maximal device=0}}"
    if text.startswith("{"):
        return text
    try:
        sharding = protos.OpSharding.FromString(to_bytes(text))
    except DecodeError:
        raise Invalid("has an _XlaSharding that cannot be read") from None
    if sharding.type == Kind.TUPLE:
        sharding.tuple_shardings.add(
            type=Kind.MAXIMAL, tile_assignment_dimensions=[1], tile_assignment_devices=[0]
        )
    return from_bytes(sharding.SerializeToString())


@dynamic_lowering("tf.OutfeedEnqueue", "tf.OutfeedEnqueueTuple")
def _outfeed(b: HloBuilder, op: Operation, *values: Value) -> Sequence[Value]:
    if any(stored_type(value.type).rank is None for value in values):
        raise Declined("needs operands of known rank")
    b.create(_OUTFEED, [*values, _token(b, op)], [_TOKEN], {"outfeed_config": ""})
    return []
