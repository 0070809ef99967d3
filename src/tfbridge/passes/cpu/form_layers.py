"""Layers and products for the general tier, whatever their shapes."""

import numpy as np

from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tf, tfbridge
from tfbridge.ir import Builder, FloatAttr, Operation, erase_dead_ops, f32, function_pass
from tfbridge.microkernels.interface import tile_for
from tfbridge.passes.cpu.estimates import usual_elements, usual_shape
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
    function: Operation, *, vector_bits: int = 256, least_work: int = 4_000_000
) -> None:
    """Makes float32 convolutions and products `tfbridge.layer` ops, whose shapes may be open.

    It takes in what `tfbridge-fuse-layers` does, and packs the weights alike. A product that has no
    weights to pack becomes a `tfbridge.product`. A function that is likely to do fewer
    multiply-adds than `least-work` is left, as loading the kernels would cost more than it gains.
    """
    check_vector_bits(vector_bits)
    fixed = FixedValues(function)
    layers = {op: _layer(op, fixed) for op in function.walk(*LINEAR_OPS) if op.result not in fixed}
    work = {op: layer.depth * usual_elements(op) for op, layer in layers.items() if layer}
    for op in (op for op, layer in layers.items() if not layer and _is_plain_product(op)):
        work[op] = usual_shape(op.operands[0])[-2 if _transposed(op)[0] else -1] * usual_elements(
            op
        )
    if sum(work.values()) < least_work:
        return
    for op in work:
        # Afresh, as an earlier layer may have replaced an operand.
        if layer := _layer(op, fixed):
            absorb_epilogue(layer)
            _form_layer(layer, vector_bits, op)
        else:
            _form_product(op)
    erase_dead_ops(function)


def _layer(op: Operation, fixed: FixedValues) -> Layer | None:
    layer = linear_layer(op, fixed)
    return None if layer is None or layer.streams_image else layer


def _form_layer(layer: Layer, vector_bits: int, linear: Operation) -> None:
    assert layer.result.op is not None
    b = Builder(layer.result.block, layer.result.op, linear.location)
    operands = [
        layer.image,
        packed_weights(b, layer, tile_for(vector_bits, layer.outputs // layer.groups)),
        layer.bias or tf.constant(b, np.zeros(layer.outputs), f32),
        *(layer.scale_and_offset or ()),
        *([layer.residual] if layer.residual else []),
    ]
    formed = b.value(
        tfbridge.LAYER,
        operands,
        layer.result.type,
        source=linear.name,
        groups=layer.groups,
        is_depthwise=layer.is_depthwise,
        activation=layer.activation.name.lower(),
        slope=FloatAttr(layer.slope, f32),
        **(layer.window.attributes() if layer.window else {}),
    )
    layer.result.op.replace([formed])


def _is_plain_product(op: Operation) -> bool:
    types = (*op.operand_types, op.result.type)
    if op.name not in PRODUCTS or any(each.element is not f32 for each in types):
        return False
    ranks = [each.rank or 0 for each in op.operand_types]
    return ranks == [2, 2] if op.name == "tf.MatMul" else min(ranks) >= 2


def _transposed(op: Operation) -> list[bool]:
    return [bool(op.attributes.get(name)) for name in PRODUCTS[op.name]]


def _form_product(op: Operation) -> None:
    flags = dict(zip(("transpose_x", "transpose_y"), _transposed(op), strict=True))
    b = Builder.before(op)
    op.replace([b.value(tfbridge.PRODUCT, op.operands, op.result.type, source=op.name, **flags)])
