"""Finding the layers that the microkernel computes: a linear op, with what surrounds it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.windows import Slide
from tfbridge.ir import Operation, Value, f32
from tfbridge.microkernels.interface import (
    MOST_PADDED_CHANNELS,
    MOST_PIXELS,
    MOST_TAPS,
    Activation,
    Axis,
)
from tfbridge.passes.cpu.convolutions import depthwise_slides, plain_slides

LINEAR_OPS = ("tf.MatMul", "tf.Conv2D", "tf.DepthwiseConv2dNative")
_ACTIVATIONS = {
    "tf.Relu": Activation.RELU,
    "tf.Relu6": Activation.RELU6,
    "tf.LeakyRelu": Activation.LEAKY_RELU,
}


@dataclass
class Layer:
    """`activation((convolve(image, weights) + bias) * scale + offset + residual)`, in any shape."""

    image: Value
    weights: Value
    result: Value
    height: Axis
    width: Axis
    is_depthwise: bool = False
    streams_image: bool = False
    """The model's weights are on the left of a product, in the place of the image."""
    bias: Value | None = None
    scale_and_offset: tuple[Value, Value] | None = None
    residual: Value | None = None
    activation: Activation = Activation.NONE
    slope: float = 0.0

    @property
    def channels(self) -> int:
        return self.image.type.dims[-1]

    @property
    def outputs(self) -> int:
        return self.channels if self.is_depthwise else self.weights.type.dims[-1]

    @property
    def pixels(self) -> int:
        return self.result.type.size // self.outputs


def linear_layer(op: Operation, fixed: FixedValues) -> Layer | None:
    """For one of `LINEAR_OPS` that applies weights to something else."""
    if not all(map(_is_buffer, (*op.operands, op.result))):
        return None
    if (op.operands[0] in fixed) == (op.operands[1] in fixed):
        return None
    return _product(op, fixed) if op.name == "tf.MatMul" else _convolution(op, fixed)


def _is_buffer(value: Value) -> bool:
    """The microkernel cannot check, and not every op's verifier compares element types."""
    return value.type.is_static and value.type.size > 0 and value.type.element is f32


def _product(op: Operation, fixed: FixedValues) -> Layer | None:
    x, y = op.operands
    if op.attributes.get("transpose_a") or op.attributes.get("transpose_b"):
        return None
    if (x.type.rank, y.type.rank) != (2, 2) or x.type.dims[1] != y.type.dims[0]:
        return None
    rows = x.type.dims[0]
    if op.result.type.dims != (rows, y.type.dims[1]):
        return None
    height, width = _axis(Slide(1, 1)), _axis(Slide(rows, 1))
    return Layer(x, y, op.result, height, width, streams_image=x in fixed)


def _convolution(op: Operation, fixed: FixedValues) -> Layer | None:
    image, filters = op.operands
    per_channel = depthwise_slides(op)
    moves = per_channel or plain_slides(op)
    if not moves or filters not in fixed or math.prod(each.taps for each in moves) > MOST_TAPS:
        return None
    batch, *_, channels = image.type.dims
    if channels > MOST_PADDED_CHANNELS or (per_channel and op.result.type.dims[3] != channels):
        return None
    image, (above, left) = _unpadded(image)
    height, width = (
        _axis(move)._replace(size=size, padding=move.padding[0] + extra)
        for move, size, extra in zip(moves, image.type.dims[1:3], (above, left), strict=True)
    )
    if batch * height.reach * width.reach > MOST_PIXELS:
        return None
    return Layer(image, filters, op.result, height, width, is_depthwise=bool(per_channel))


def _axis(move: Slide) -> Axis:
    return Axis(move.size, move.output, move.taps, move.stride, move.dilation, move.padding[0])


def _unpadded(image: Value) -> tuple[Value, tuple[int, int]]:
    """The image before any zeros were put round it, and how many were put above and to the left."""
    if image.op is None or image.op.name != "tf.Pad":
        return image, (0, 0)
    inner, edges = image.op.operands[0], tf.constant_array(image.op.operands[1])
    if not _is_buffer(inner) or inner.type.rank != 4 or edges is None or edges.shape != (4, 2):
        return image, (0, 0)
    is_as_declared = tuple(edges.sum(axis=1) + inner.type.dims) == image.type.dims
    if not is_as_declared or edges.min() < 0 or edges[[0, 3]].any():
        return image, (0, 0)
    return inner, (int(edges[1, 0]), int(edges[2, 0]))


def absorb_epilogue(layer: Layer) -> None:
    """Moves the layer's result on past a bias, a scale, a residual and an activation, in order."""
    _absorb_each(layer, _absorb_reshape, _absorb_bias)
    _absorb_scale(layer)
    _absorb_each(layer, _absorb_reshape, _absorb_residual)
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
    is_same = after.size == before.size and after.dims[-1:] == before.dims[-1:]
    return user.name == "tf.Reshape" and is_same


def _addend(value: Value, user: Operation) -> Value | None:
    if user.result.type is not value.type:
        return None
    if user.name in traits.ADDITION:
        return user.operands[user.operands[0] is value]
    is_bias = user.name == "tf.BiasAdd" and tf.attribute(user, "data_format") == "NHWC"
    return user.operands[1] if is_bias and user.operands[0] is value else None


def _is_per_channel(layer: Layer, vector: Value) -> bool:
    return _is_buffer(vector) and vector.type.dims[-1:] == (vector.type.size,) == (layer.outputs,)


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
    users = sorted(_users(layer.result), key=lambda user: user.name)
    if any(user.result.type is not layer.result.type for user in users):
        return
    if len(users) == 1 and users[0].name in _ACTIVATIONS:
        layer.activation, layer.result = _ACTIVATIONS[users[0].name], users[0].result
        if layer.activation is Activation.LEAKY_RELU:
            layer.slope = float(tf.attribute(users[0], "alpha"))
    elif [user.name for user in users] == ["tf.Mul", "tf.Sigmoid"]:
        product, sigmoid = users
        if _users(sigmoid.result) == [product]:
            layer.activation, layer.result = Activation.SWISH, product.result
