"""Shapes of the ops on strings."""

from tfbridge.dialects.tf.dimensions import broadcast, common_shape, joined
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import like_first_operand, scalars
from tfbridge.ir import Operation, Shape

shape_rule(
    *("tf.AsString", "tf.StringToNumber", "tf.StringLength", "tf.StringLower", "tf.StringUpper"),
    *("tf.StringStrip", "tf.RegexReplace", "tf.StaticRegexReplace", "tf.RegexFullMatch"),
    *("tf.StaticRegexFullMatch", "tf.StringToHashBucket", "tf.StringToHashBucketFast"),
    *("tf.StringToHashBucketStrong", "tf.EncodeBase64", "tf.DecodeBase64", "tf.DecodeCompressed"),
    *("tf.UnicodeScript", "tf.UnicodeTranscode"),
)(like_first_operand)
shape_rule(
    "tf.StringFormat", "tf.SerializeTensor", "tf.ShardedFilename", "tf.ReadFile", "tf.Timestamp"
)(scalars)


@shape_rule("tf.StringJoin")
def _join_rule(op: Operation, known: Known) -> Shape:
    """A scalar goes with every element; the other operands have one shape."""
    shapes = [type.shape for type in op.operand_types if type.shape != ()]
    return common_shape(shapes, "each operand that is no scalar") if shapes else ()


@shape_rule("tf.Substr")
def _substr_rule(op: Operation, known: Known) -> Shape:
    return broadcast(op.operands[0].type.shape, op.operands[1].type.shape)


@shape_rule("tf.StringSplit", "tf.StringSplitV2")
def _split_rule(op: Operation, known: Known) -> list[Inferred]:
    return [(None, 2), (None,), (2,)]


@shape_rule("tf.StringNGrams")
def _ngrams_rule(op: Operation, known: Known) -> list[Inferred]:
    return [(None,), op.operands[1].type.shape]


@shape_rule("tf.UnicodeDecode", "tf.UnicodeDecodeWithOffsets", "tf.UnicodeEncode")
def _vectors_rule(op: Operation, known: Known) -> list[Inferred]:
    return [(None,)] * len(op.results)


@shape_rule("tf.DecodeRaw", "tf.DecodePaddedRaw")
def _decode_raw_rule(op: Operation, known: Known) -> Shape:
    return joined(op.operands[0].type.shape, (None,))
