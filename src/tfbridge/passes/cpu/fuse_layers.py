import math

import numpy as np

from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tf
from tfbridge.dialects.tf.names import MAIN
from tfbridge.errors import Error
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
from tfbridge.microkernels.interface import FLOAT_BYTES, TARGET, TILES, Schedule, Tile
from tfbridge.passes.cpu.layers import LINEAR_OPS, Layer, absorb_epilogue, linear_layer

_TYPED_FFI = IntAttr(4, i32)
_LEAST_DEPTHWISE_CHANNELS = 8
_LARGE_WEIGHTS = 1 << 20
# Two blocks, the one in use and the one being fetched, fit the second level of the cache.
_BLOCK_BYTES = 128 << 10
# With few rows the weights come no faster than they are used, and short blocks start sooner.
_BLOCK_BYTES_A_ROW_TILE = 16 << 10
# Of a band's inputs and outputs, which should fit a core's share of the third level.
_BAND_BYTES = 2 << 20
_LEAST_BAND_TILES = 16
# A microsecond or two of multiply-adds: less is not worth waking a thread for.
_LEAST_SHARE = 100_000


@module_pass("tfbridge-fuse-layers")
def fuse_layers(module: Operation, *, vector_bits: int = 256, least_work: int = 4_000_000) -> None:
    """Makes each float32 convolution or product with weights in `@main` a call of our microkernel.

    The call takes in zero padding before it, and a bias, scale, residual and activation after it.
    The weights are packed for vectors of `vector-bits`. A function with fewer multiply-adds than
    `least-work` is left, since loading the microkernel would cost more than it gains.
    """
    if (tile := TILES.get(vector_bits)) is None:
        raise Error(f"vector-bits is one of {', '.join(map(str, TILES))}, not {vector_bits}")
    # Any other function that inlining has left is traced by a kernel, which knows only `tf` ops.
    if (function := lookup_symbol(module, MAIN)) is None or not function.regions[0].blocks:
        return
    fixed = FixedValues(function)
    layers = {op: linear_layer(op, fixed) for op in function.walk(*LINEAR_OPS)}
    found = {op: layer for op, layer in layers.items() if layer and _fills_tiles(layer)}
    work = sum(max(each.pixels, tile.rows) * each.weights.type.size for each in found.values())
    if work < least_work:
        return
    for op in found:
        # Afresh, as an earlier call may have replaced an operand.
        if layer := linear_layer(op, fixed):
            absorb_epilogue(layer)
            _call(layer, tile, op)
    erase_dead_ops(function)


def _fills_tiles(layer: Layer) -> bool:
    """XLA does better where most of a tile would be idle, unless memory is the limit anyway."""
    if layer.is_depthwise:
        return layer.channels >= _LEAST_DEPTHWISE_CHANNELS
    if layer.pixels == 1:
        return layer.weights.type.size >= _LARGE_WEIGHTS
    return layer.outputs > 1 or layer.height.taps * layer.width.taps > 1


def _call(layer: Layer, tile: Tile, linear: Operation) -> None:
    assert layer.result.op is not None
    b = Builder.before(layer.result.op)
    b.location = linear.location
    bias = layer.bias or tf.constant(b, np.zeros(layer.outputs), f32)
    operands = [
        tf.constant(b, _schedule(layer, tile).flattened(), i64),
        layer.image,
        _packed(b, layer.weights, layer.outputs, tile.columns),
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


def _packed(b: Builder, weights: Value, outputs: int, columns: int) -> Value:
    """Into panels of `columns` outputs, the last filled up with zeros."""
    depth, panels = weights.type.size // outputs, _ceil(outputs, columns)
    matrix = tf.reshape(b, weights, [depth, outputs])
    if missing := panels * columns - outputs:
        matrix = tf.build(b, "Pad", matrix, tf.constant(b, [(0, 0), (0, missing)]))
    return tf.transpose(b, tf.reshape(b, matrix, [depth, panels, columns]), [1, 0, 2])


def _schedule(layer: Layer, tile: Tile) -> Schedule:
    row_tiles, panels = _ceil(layer.pixels, tile.rows), _ceil(layer.outputs, tile.columns)
    panel_size = layer.weights.type.size // layer.outputs * tile.columns
    block_bytes = min(_BLOCK_BYTES, row_tiles * _BLOCK_BYTES_A_ROW_TILE)
    most_panels = panels if layer.streams_image else _ceil(block_bytes, panel_size * FLOAT_BYTES)
    blocks, block_panels = _even_parts(panels, most_panels)
    tile_bytes = tile.rows * (layer.channels + layer.outputs) * FLOAT_BYTES
    bands, band_tiles = _even_parts(row_tiles, max(_BAND_BYTES // tile_bytes, _LEAST_BAND_TILES))
    if layer.streams_image:
        prefetch_step = _ceil(tile.rows * FLOAT_BYTES, panels)
    else:
        prefetch_step = _ceil(tile.columns * FLOAT_BYTES, band_tiles)
    units = bands * blocks * band_tiles
    least_units = _ceil(_LEAST_SHARE, tile.rows * block_panels * panel_size)
    return Schedule(
        units=units,
        least_units=least_units,
        # Threads are woken one by one, and `work / n + n` is least at the square root.
        most_threads=math.isqrt(units // least_units),
        band_tiles=band_tiles,
        blocks=blocks,
        block_panels=block_panels,
        pixels=layer.pixels,
        channels=layer.channels,
        outputs=layer.outputs,
        is_depthwise=layer.is_depthwise,
        is_pointwise=layer.height.is_pointwise and layer.width.is_pointwise,
        has_scale=layer.scale_and_offset is not None,
        has_residual=layer.residual is not None,
        activation=layer.activation,
        slope_bits=int(np.float32(layer.slope).view(np.uint32)),
        streams_image=layer.streams_image,
        prefetch_step=prefetch_step,
        height=layer.height,
        width=layer.width,
    )


def _even_parts(total: int, largest: int) -> tuple[int, int]:
    """How many parts, and of what size."""
    count = _ceil(total, largest)
    return count, _ceil(total, count)


def _ceil(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
