"""Resizing, cropping, colours and the choice of boxes."""

from tfbridge.dialects.tf.arguments import attribute_or
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import known_size, merged_size, operand_shape, shape_in_operand
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import shape_of_operand
from tfbridge.dialects.tf.replacing import derive
from tfbridge.dialects.tf.traits import family
from tfbridge.ir import Operation, Rewrite, Rewriter, Shape, TensorType, canonicalizer, i32

_SAME_SHAPE = "AdjustContrastv2 AdjustHue AdjustSaturation DrawBoundingBoxesV2 HSVToRGB RGBToHSV"
_RESIZES = """
    ResizeArea ResizeBicubic ResizeBilinear ResizeNearestNeighbor ResizeNearestNeighborGrad
    ScaleAndTranslate
"""

shape_rule(*family(_SAME_SHAPE))(shape_of_operand(0))


@shape_rule(*family(_RESIZES))
def _resize_shape(op: Operation, known: Known) -> Shape:
    batch, _, _, channels = operand_shape(op, 0, 4)
    if 0 in (size := shape_in_operand(op, known, 1, 2)):
        raise Invalid("cannot make images with no pixels")
    return (batch, *size, channels)


shape_rule("tf.ResizeBicubicGrad", "tf.ResizeBilinearGrad")(shape_of_operand(1))


@shape_rule("tf.ImageProjectiveTransformV2", "tf.ImageProjectiveTransformV3")
def _transform_shape(op: Operation, known: Known) -> Shape:
    batch, _, _, channels = operand_shape(op, 0, 4)
    return (batch, *shape_in_operand(op, known, 2, 2), channels)


@shape_rule("tf.CropAndResize")
def _crop_shape(op: Operation, known: Known) -> Shape:
    counts = operand_shape(op, 1, 2)[0], operand_shape(op, 2, 1)[0]
    count = merged_size(*counts, "the numbers of boxes and of their indices")
    return count, *shape_in_operand(op, known, 3, 2), operand_shape(op, 0, 4)[3]


shape_rule("tf.CropAndResizeGradBoxes")(shape_of_operand(2))


@shape_rule("tf.CropAndResizeGradImage")
def _image_gradient_shape(op: Operation, known: Known) -> Shape:
    return shape_in_operand(op, known, 3, 4)


@shape_rule(*[f"tf.NonMaxSuppression{v}" for v in ("", "V2", "V3", "V4", "V5", "WithOverlaps")])
def _suppression_shape(op: Operation, known: Known) -> list[Shape]:
    is_padded = attribute_or(op, "pad_to_max_output_size", False)
    selected = (known_size(known, op.operands[2], "max_output_size") if is_padded else None,)
    if len(op.results) == 1:
        return [selected]
    return [*[selected] * (len(op.results) - 1), ()]


@canonicalizer("tf.NonMaxSuppressionV3")
def _upgrade_suppression(op: Operation, b: Rewriter) -> Rewrite:
    types = [op.result.type, TensorType((), i32)]
    new = derive(b, op, "tf.NonMaxSuppressionV4", op.operands, types, pad_to_max_output_size=False)
    return new.results[0]
