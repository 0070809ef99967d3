"""Shapes of the ops on strings."""

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.dimensions import broadcast, common_shape, joined
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import fixed_shapes, like_first_operand, scalars
from tfbridge.dialects.tf.traits import family
from tfbridge.ir import Operation, Shape

_RECODINGS = family("DecodeBase64 DecodeCompressed EncodeBase64 UnicodeScript UnicodeTranscode")

shape_rule(*traits.MAPS_STRINGS, *_RECODINGS)(like_first_operand)
shape_rule(
    "tf.StringFormat", "tf.SerializeTensor", "tf.ShardedFilename", "tf.ReadFile", "tf.Timestamp"
)(scalars)
shape_rule("tf.StringSplit", "tf.StringSplitV2")(fixed_shapes((None, 2), (None,), (2,)))
shape_rule(*family("UnicodeDecode* UnicodeEncode"))(fixed_shapes((None,), (None,), (None,)))


@shape_rule("tf.StringJoin")
def _join_rule(op: Operation, known: Known) -> Shape:
    """A scalar goes with every element; the other operands have one shape."""
    shapes = [type.shape for type in op.operand_types if type.shape != ()]
    return common_shape(shapes, "each operand that is no scalar") if shapes else ()


@shape_rule("tf.Substr")
def _substr_rule(op: Operation, known: Known) -> Shape:
    return broadcast(op.operands[0].type.shape, op.operands[1].type.shape)


@shape_rule("tf.StringNGrams")
def _ngrams_rule(op: Operation, known: Known) -> list[Inferred]:
    return [(None,), op.operands[1].type.shape]


@shape_rule("tf.DecodeRaw", "tf.DecodePaddedRaw")
def _decode_raw_rule(op: Operation, known: Known) -> Shape:
    return joined(op.operands[0].type.shape, (None,))
