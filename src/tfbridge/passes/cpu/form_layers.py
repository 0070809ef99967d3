"""Layers and products for the general tier, whatever their shapes."""

import numpy as np

from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tf, tfbridge
from tfbridge.dialects.tf.evaluation import constant_axes
from tfbridge.ir import Builder, FloatAttr, Operation, Value, erase_dead_ops, f32, function_pass
from tfbridge.microkernels.interface import MOST_GATED_CHANNELS, tile_for
from tfbridge.passes.cpu.estimates import LEAST_PRODUCTS, is_worth_microkernels, usual_shape
from tfbridge.passes.cpu.layers import (
    LINEAR_OPS,
    PRODUCTS,
    Layer,
    absorb_epilogue,
    check_vector_bits,
    linear_layer,
    packed_weights,
)


@function_pass("tfbridge-form-layers")
def form_layers(
    function: Operation, *, vector_bits: int = 256, least_work: int = LEAST_PRODUCTS
) -> None:
    """Makes float32 convolutions and products `tfbridge.layer` ops, whose shapes may be open.

    It takes in what `tfbridge-fuse-layers` does, and packs the weights alike. A layer also takes
    the gate of squeeze-and-excite, and does most of its pooling. A product that has no weights to
    pack becomes a `tfbridge.product`. A function that is likely to do fewer multiply-adds than
    `least-work` is left, as loading the kernels would cost more than it gains.
    """
    check_vector_bits(vector_bits)
    if not is_worth_microkernels(function, least_work):
        return
    fixed = FixedValues(function)
    for op in [op for op in function.walk(*LINEAR_OPS) if op.result not in fixed]:
        if (layer := linear_layer(op, fixed)) and not layer.streams_image:
            absorb_epilogue(layer)
            _form_layer(layer, vector_bits, op)
        elif _is_plain_product(op):
            _form_product(op)
    erase_dead_ops(function)


def _form_layer(layer: Layer, vector_bits: int, linear: Operation) -> None:
    assert layer.result.op is not None
    b = Builder(layer.result.block, layer.result.op, linear.location)
    image, gate = _ungated(layer)
    extras = (*(layer.scale_and_offset or (None, None)), layer.residual, gate)
    named = {name: x for name, x in zip(tfbridge.LAYER_EXTRAS, extras, strict=True) if x}
    operands = [
        image,
        packed_weights(b, layer, tile_for(vector_bits, layer.outputs // layer.groups)),
        layer.bias or tf.constant(b, np.zeros(layer.outputs), f32),
        *named.values(),
    ]
    type, mean = layer.result.type, _global_mean(layer)
    attributes = {
        "source": linear.name,
        "groups": layer.groups,
        "is_depthwise": layer.is_depthwise,
        "activation": layer.activation.name.lower(),
        "slope": FloatAttr(layer.slope, f32),
        "extras": tuple(named),
        "has_means": mean is not None,
        **(layer.window.attributes() if layer.window else {}),
    }
    smaller = type.with_shape([(type.shape or ())[0], None, None, layer.outputs])
    formed = b.create(tfbridge.LAYER, operands, [type, smaller] if mean else [type], attributes)
    if mean:
        mean.set_operand(0, formed.results[1])
    layer.result.op.replace(formed.results[:1])


def _ungated(layer: Layer) -> tuple[Value, Value | None]:
    """The image before it was multiplied by a row for each in the batch, and those rows."""
    product, window = layer.image.defined_by("tf.Mul"), layer.window
    if not product or not window or layer.image.use_count > 1:
        return layer.image, None
    channels = usual_shape(layer.image)[-1]
    is_padded = any(window.paddings + window.zeros)
    if {*window.taps, *window.strides} == {1} and not is_padded and channels <= MOST_GATED_CHANNELS:
        for image, gate in (product.operands, product.operands[::-1]):
            is_row = (gate.type.shape or ())[1:] == (*window.taps, channels)
            if is_row and image.type is layer.image.type:
                return image, gate
    return layer.image, None


def _global_mean(layer: Layer) -> Operation | None:
    """Of the whole of each image that the layer gives."""
    for user in layer.result.users if layer.result.type.rank == 4 and layer.window else ():
        if user.name == "tf.Mean" and sorted(constant_axes(user.operands[1], 4) or ()) == [1, 2]:
            return user
    return None


def _is_plain_product(op: Operation) -> bool:
    types = (*op.operand_types, op.result.type)
    if op.name not in PRODUCTS or any(each.element is not f32 for each in types):
        return False
    ranks = [each.rank or 0 for each in op.operand_types]
    return ranks == [2, 2] if op.name == "tf.MatMul" else min(ranks) >= 2


def _form_product(op: Operation) -> None:
    x, y = (bool(op.attributes.get(name)) for name in PRODUCTS[op.name])
    attributes = {"source": op.name, "transpose_x": x, "transpose_y": y}
    op.replace_with(tfbridge.PRODUCT, op.operands, attributes)
