"""Real and simulated quantization."""

from tfbridge.dialects.tf.arguments import all_attributes, attribute, named_operands
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    axis_in,
    batched_shape,
    check_rank,
    checks,
    checks_ranks,
    merged,
    merged_size,
)
from tfbridge.dialects.tf.forwarding import GRADIENT_MARK
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import shape_of_operand
from tfbridge.dialects.tf.replacing import in_place_of
from tfbridge.dialects.tf.traits import family
from tfbridge.ir import Operation, Rewrite, Rewriter, Shape, canonicalizer

_SAME_SHAPE = """
    Dequantize FakeQuantWithMinMaxArgs FakeQuantWithMinMaxArgsGradient FakeQuantWithMinMaxVars
    FakeQuantWithMinMaxVarsPerChannel QuantizeAndDequantize QuantizeAndDequantizeV2
    QuantizeAndDequantizeV3 QuantizeAndDequantizeV4 UniformDequantize UniformQuantize
    UniformQuantizedClipByValue UniformRequantize
"""
_UNIFORM = """
    UniformDequantize UniformQuantize UniformQuantizedAdd UniformQuantizedClipByValue
    UniformQuantizedConvolution UniformQuantizedConvolutionHybrid UniformQuantizedDot
    UniformQuantizedDotHybrid UniformRequantize
"""

shape_rule(*family(_SAME_SHAPE))(shape_of_operand(0))


@shape_rule(
    "tf.FakeQuantWithMinMaxVarsGradient",
    "tf.FakeQuantWithMinMaxVarsPerChannelGradient",
    "tf.QuantizeAndDequantizeV4Grad",
)
def _gradient_shape(op: Operation, known: Known) -> list[Shape]:
    gradients, inputs, low, high = (type.shape for type in op.operand_types)
    limits = merged(high, low, "an upper limit")
    return [merged(gradients, inputs, "gradients"), limits, limits]


@shape_rule("tf.QuantizeV2")
def _quantize_shape(op: Operation, known: Known) -> list[Shape]:
    shape, axis = op.operands[0].type.shape, attribute(op, "axis")
    if axis == -1:
        return [shape, (), ()]
    limits = (None if shape is None else shape[axis_in(axis, len(shape))],)
    return [shape, limits, limits]


@checks(*[f"tf.FakeQuantWithMinMax{kind}" for kind in ("Args", "Vars", "VarsPerChannel")])
def _verify_bits(op: Operation) -> None:
    if not 2 <= (bits := attribute(op, "num_bits")) <= 16:
        raise Invalid(f"quantizes to between 2 and 16 bits, not to {bits}")


@checks("tf.FakeQuantWithMinMaxArgs")
def _verify_range(op: Operation) -> None:
    if (low := attribute(op, "min")) >= (high := attribute(op, "max")):
        raise Invalid(f"needs 'min' below 'max', but they are {low:g} and {high:g}")


checks_ranks("tf.FakeQuantWithMinMaxVars", min=0, max=0)


@checks("tf.FakeQuantWithMinMaxVarsPerChannel")
def _verify_channel_limits(op: Operation) -> None:
    shape = batched_shape(op, 0, 1) or (None,)
    for operand, name in zip(op.operands[1:], ("min", "max"), strict=True):
        (length,) = check_rank(operand.type.shape, f"'{name}'", 1)
        merged_size(shape[-1], length, f"the number of channels and the length of '{name}'")


@checks(*family(_UNIFORM))
def _verify_scales(op: Operation) -> None:
    operands = named_operands(op)
    for prefix in [name.removesuffix("scales") for name in operands if name.endswith("scales")]:
        rank = 0 if attribute(op, f"{prefix}quantization_axis") == -1 else 1
        scales, zero_points = (
            check_rank(operands[name].type.shape, f"'{name}'", rank)
            for name in (f"{prefix}scales", f"{prefix}zero_points")
        )
        merged(zero_points, scales, f"'{prefix}zero_points'")


@canonicalizer("tf.QuantizeAndDequantizeV2")
def _upgrade_round_trip(op: Operation, b: Rewriter) -> Rewrite:
    if GRADIENT_MARK in op.attributes:
        return b.decline("the later version has another gradient")
    return in_place_of(op, b, "tf.QuantizeAndDequantizeV4", op.operands, **all_attributes(op))
