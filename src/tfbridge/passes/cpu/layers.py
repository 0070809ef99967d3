"""Finding the layers that the microkernel computes: a linear op, with what surrounds it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.windows import is_nhwc
from tfbridge.errors import Error
from tfbridge.ir import Builder, Operation, Value, f32
from tfbridge.microkernels.interface import (
    MOST_PADDED_CHANNELS,
    MOST_PIXELS,
    MOST_TAPS,
    TILES,
    Activation,
    Tile,
    panel_columns,
    tile_for,
)
from tfbridge.microkernels.scheduling import ceil
from tfbridge.microkernels.windows import Geometry, Window
from tfbridge.passes.cpu.activations import activation_after
from tfbridge.passes.cpu.convolutions import depthwise_window, plain_window, unpadded
from tfbridge.passes.cpu.estimates import usual_shape

PRODUCTS = {"tf.MatMul": ("transpose_a", "transpose_b"), "tf.BatchMatMulV2": ("adj_x", "adj_y")}
"""With the attributes that transpose their operands."""
LINEAR_OPS = (*PRODUCTS, *traits.CONVOLUTION)
_NARROWEST, _LEAST_PANEL_COLUMNS = tile_for(min(TILES), 1), 4


@dataclass
class Layer:
    """`activation((convolve(image, weights) + bias) * scale + offset + residual)`, in any shape."""

    image: Value
    weights: Value
    result: Value
    window: Window | None = None
    """None for a product."""
    groups: int = 1
    """1 for a depthwise layer too."""
    is_depthwise: bool = False
    streams_image: bool = False
    """The model's weights are on the left of a product, in the place of the image."""
    may_reshape: bool = False
    """Whether the result can be given another static shape with the same channels."""
    bias: Value | None = None
    scale_and_offset: tuple[Value, Value] | None = None
    residual: Value | None = None
    activation: Activation = Activation.NONE
    slope: float = 0.0

    @property
    def outputs(self) -> int:
        return math.prod(self.weights.type.dims[-2 if self.is_depthwise else -1 :])

    @property
    def depth(self) -> int:
        """The multiply-adds for each element of the result."""
        return self.weights.type.size // self.outputs


def check_vector_bits(vector_bits: int) -> None:
    if vector_bits not in TILES:
        raise Error(f"vector-bits is one of {', '.join(map(str, TILES))}, not {vector_bits}")


def packed_weights(b: Builder, layer: Layer, tile: Tile) -> Value:
    """In panels of the tile's columns, filled up with zeros."""
    depth, columns = layer.depth, panel_columns(tile, layer.outputs, layer.groups)
    panels = ceil(layer.outputs, columns)
    matrix = tf.reshape(b, layer.weights, [depth, layer.outputs])
    if missing := panels * columns - layer.outputs:
        matrix = tf.build(b, "Pad", matrix, tf.constant(b, [(0, 0), (0, missing)]))
    packed = tf.transpose(b, tf.reshape(b, matrix, [depth, panels, columns]), [1, 0, 2])
    if idle := tile.columns - columns:
        return tf.build(b, "Pad", packed, tf.constant(b, [(0, 0), (0, 0), (0, idle)]))
    return packed


def linear_layer(op: Operation, fixed: FixedValues) -> Layer | None:
    """For one of `LINEAR_OPS` that applies weights to something else. Shapes may be open."""
    if not all(map(_is_buffer, (*op.operands, op.result))) or not op.operands[1].type.is_static:
        return None
    if (op.operands[0] in fixed) == (op.operands[1] in fixed):
        return None
    return _product(op, fixed) if op.name in PRODUCTS else _convolution(op, fixed)


def _is_buffer(value: Value) -> bool:
    """Float32 of a known rank, and not empty."""
    shape = value.type.shape
    return shape is not None and 0 not in shape and value.type.element is f32


def _product(op: Operation, fixed: FixedValues) -> Layer | None:
    (x, y), shape = op.operands, op.operands[0].type.shape or ()
    if any(map(op.attributes.get, PRODUCTS[op.name])) or y.type.rank != 2 or len(shape) < 2:
        return None
    if (op.name == "tf.MatMul" and len(shape) > 2) or shape[-1] not in (None, y.type.dims[0]):
        return None
    if op.result.type.shape != (*shape[:-1], y.type.dims[1]):
        return None
    return Layer(x, y, op.result, streams_image=x in fixed)


def _convolution(op: Operation, fixed: FixedValues) -> Layer | None:
    image, filters = op.operands
    per_channel = depthwise_window(op)
    groups = 1 if per_channel else _groups(op)
    window = per_channel or plain_window(op, groups)
    if not window or filters not in fixed or math.prod(window.taps) > MOST_TAPS:
        return None
    channels = usual_shape(image)[-1]
    if channels > MOST_PADDED_CHANNELS or (per_channel and usual_shape(op.result)[-1] != channels):
        return None
    image, zeros = unpadded(image)
    window = window._replace(zeros=zeros)
    # An open size stands for one that the window fits.
    spans = (1, *(move.span for move in window.slides([0] * len(window.taps))), 1)
    shape = [size or span for size, span in zip(image.type.shape or (), spans, strict=True)]
    if Geometry.of(window, shape).reach > MOST_PIXELS:
        return None
    return Layer(image, filters, op.result, window, groups, is_depthwise=bool(per_channel))


def _groups(op: Operation) -> int:
    """Of a convolution whose groups make panels of a useful width. Any other must have one."""
    image, filters = map(usual_shape, op.operands)
    if min(len(image), len(filters)) < 4 or (groups := image[-1] // filters[-2]) < 2:
        return 1
    columns = panel_columns(_NARROWEST, filters[-1], groups)
    return groups if not filters[-1] % groups and columns >= _LEAST_PANEL_COLUMNS else 1


def absorb_epilogue(layer: Layer) -> None:
    """Moves the layer's result on past a bias, a scale, a residual and an activation, in order."""
    _absorb_each(layer, _absorb_reshape, _absorb_bias)
    _absorb_scale(layer)
    _absorb_each(layer, _absorb_reshape, _absorb_residual)
    if layer.bias is None and layer.scale_and_offset is None:  # As in a recurrent cell.
        _absorb_each(layer, _absorb_bias)
    _absorb_activation(layer)


def _absorb_each(layer: Layer, *absorbers: Callable[[Layer, Operation], bool]) -> None:
    for absorb in absorbers:
        users = _users(layer.result)
        if len(users) == 1 and absorb(layer, users[0]):
            layer.result = users[0].result


def _users(value: Value) -> list[Operation]:
    """Empty if any of them cannot join the layer."""
    assert value.op is not None
    users = [user for user, _ in value.uses]
    fit = (
        user.parent is value.op.parent and len(user.results) == 1 and _is_buffer(user.result)
        for user in users
    )
    return users if all(fit) else []


def _absorb_reshape(layer: Layer, user: Operation) -> bool:
    before, after = layer.result.type, user.result.type
    if not layer.may_reshape or not after.is_static:
        return False
    is_same = after.size == before.size and after.dims[-1:] == before.dims[-1:]
    return user.name == "tf.Reshape" and is_same


def _addend(value: Value, user: Operation) -> Value | None:
    if user.result.type is not value.type:
        return None
    if user.name in traits.ADDITION:
        return user.operands[user.operands[0] is value]
    is_bias = user.name == "tf.BiasAdd" and is_nhwc(user)
    return user.operands[1] if is_bias and user.operands[0] is value else None


def _is_per_channel(layer: Layer, vector: Value) -> bool:
    is_known = _is_buffer(vector) and vector.type.is_static
    return is_known and vector.type.dims[-1:] == (vector.type.size,) == (layer.outputs,)


def _absorb_bias(layer: Layer, user: Operation) -> bool:
    bias = _addend(layer.result, user)
    if bias and _is_per_channel(layer, bias):
        layer.bias = bias
    return layer.bias is not None


def _absorb_scale(layer: Layer) -> None:
    """What `tfbridge-fold-batch-norm` leaves: a product and a sum, each with a vector."""
    users = _users(layer.result)
    if [user.name for user in users] != ["tf.Mul"] or len(_users(users[0].result)) != 1:
        return
    product, (total,) = users[0], _users(users[0].result)
    scale = product.operands[product.operands[0] is layer.result]
    offset = _addend(product.result, total) if product.result.type is layer.result.type else None
    if offset and _is_per_channel(layer, scale) and _is_per_channel(layer, offset):
        layer.scale_and_offset, layer.result = (scale, offset), total.result


def _absorb_residual(layer: Layer, user: Operation) -> bool:
    residual = _addend(layer.result, user)
    if residual and residual.type is layer.result.type:
        layer.residual = residual
    return layer.residual is not None


def _absorb_activation(layer: Layer) -> None:
    if found := activation_after(layer.result):
        layer.activation, layer.slope, layer.result = found
