"""Layers for XLA's programs, as custom calls of the microkernel."""

import numpy as np

from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tf
from tfbridge.dialects.tf.names import MAIN
from tfbridge.ir import (
    Builder,
    DenseElements,
    IntAttr,
    Operation,
    TensorType,
    Value,
    erase_dead_ops,
    f32,
    i32,
    i64,
    lookup_symbol,
    module_pass,
)
from tfbridge.ir.types import index
from tfbridge.microkernels.interface import TARGET, TILES, Tile
from tfbridge.microkernels.scheduling import LayerShape, layer_schedule
from tfbridge.microkernels.windows import Geometry
from tfbridge.passes.cpu.layers import (
    LINEAR_OPS,
    Layer,
    absorb_epilogue,
    check_vector_bits,
    linear_layer,
    packed_weights,
)

_TYPED_FFI = IntAttr(4, i32)
_LEAST_DEPTHWISE_CHANNELS = 8
_LARGE_WEIGHTS = 1 << 20


@module_pass("tfbridge-fuse-layers")
def fuse_layers(module: Operation, *, vector_bits: int = 256, least_work: int = 4_000_000) -> None:
    """Makes each float32 convolution or product with weights in `@main` a call of our microkernel.

    The call takes in zero padding before it, and a bias, scale, residual and activation after it.
    The weights are packed for vectors of `vector-bits`. A function with fewer multiply-adds than
    `least-work` is left, since loading the microkernel would cost more than it gains.
    """
    check_vector_bits(vector_bits)
    # Any other function that inlining has left is traced by a kernel, which knows only `tf` ops.
    if (function := lookup_symbol(module, MAIN)) is None or not function.regions[0].blocks:
        return
    fixed, tile = FixedValues(function), TILES[vector_bits]
    layers = {
        op: linear_layer(op, fixed) for op in function.walk(*LINEAR_OPS) if op.result.type.is_static
    }
    found = {op: layer for op, layer in layers.items() if layer and _fills_tiles(layer)}
    work = sum(max(_pixels(each), tile.rows) * each.weights.type.size for each in found.values())
    if work < least_work:
        return
    for op in found:
        # Afresh, as an earlier call may have replaced an operand.
        if layer := linear_layer(op, fixed):
            layer.may_reshape = True
            absorb_epilogue(layer)
            _call(layer, tile, op)
    erase_dead_ops(function)


def _pixels(layer: Layer) -> int:
    return layer.result.type.size // layer.outputs


def _fills_tiles(layer: Layer) -> bool:
    """XLA does better where most of a tile would be idle, unless memory is the limit anyway."""
    if not layer.image.type.is_static:
        return False
    if layer.is_depthwise:
        return layer.outputs >= _LEAST_DEPTHWISE_CHANNELS
    if _pixels(layer) == 1:
        return layer.weights.type.size >= _LARGE_WEIGHTS
    return layer.outputs > 1 or (layer.window is not None and set(layer.window.taps) != {1})


def _call(layer: Layer, tile: Tile, linear: Operation) -> None:
    assert layer.result.op is not None
    b = Builder(layer.result.block, layer.result.op, linear.location)
    bias = layer.bias or tf.constant(b, np.zeros(layer.outputs), f32)
    operands = [
        tf.constant(b, layer_schedule(_shape(layer), tile).flattened(), i64),
        layer.image,
        packed_weights(b, layer, tile),
        bias,
        *(layer.scale_and_offset or (bias, bias)),
        layer.residual or bias,
    ]
    call = b.value(
        "stablehlo.custom_call",
        operands,
        layer.result.type,
        call_target_name=TARGET,
        api_version=_TYPED_FFI,
        backend_config={},
        operand_layouts=tuple(map(_row_major, operands)),
        result_layouts=(_row_major(layer.result),),
    )
    layer.result.op.replace([call])


def _row_major(value: Value) -> DenseElements:
    rank = len(value.type.dims)
    return DenseElements(np.arange(rank)[::-1].copy(), TensorType((rank,), index))


def _shape(layer: Layer) -> LayerShape:
    image = layer.image.type.dims
    return LayerShape(
        Geometry.of(layer.window, image),
        channels=image[-1],
        outputs=layer.outputs,
        groups=layer.groups,
        is_depthwise=layer.is_depthwise,
        has_scale=layer.scale_and_offset is not None,
        has_residual=layer.residual is not None,
        activation=layer.activation,
        slope=layer.slope,
        streams_image=layer.streams_image,
    )
