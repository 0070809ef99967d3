"""Running `tfbridge.layer`."""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tfbridge.dialects.tf.calling import Invalid, NotSupported
from tfbridge.ir import Array, Operation
from tfbridge.microkernels.calls.buffers import FLOAT, empty
from tfbridge.microkernels.calls.machine import PLANS, Launch, Machine, launch_of
from tfbridge.microkernels.calls.shapes import Shape, broadcast_shape
from tfbridge.microkernels.interface import (
    MOST_PADDED_CHANNELS,
    MOST_PIXELS,
    MOST_TAPS,
    TILES,
    Activation,
    panel_columns,
    tile_for,
)
from tfbridge.microkernels.scheduling import LayerShape, ceil, layer_schedule
from tfbridge.microkernels.windows import Geometry, Window

_ACTIVATIONS: dict[Activation, Callable[[Array, float], Array]] = {
    Activation.NONE: lambda x, _: x,
    Activation.RELU: lambda x, _: np.maximum(x, 0),
    Activation.RELU6: lambda x, _: np.clip(x, 0, 6),
    Activation.LEAKY_RELU: lambda x, slope: np.where(x > 0, x, x * slope),
    Activation.SWISH: lambda x, _: x / (1 + np.exp(-x)),
}


class _Layer(NamedTuple):
    """Layers that are equal in this share their plans."""

    machine: Machine
    window: Window | None
    """None for a product."""
    groups: int
    is_depthwise: bool
    activation: Activation
    slope: float


def layer_runner(op: Operation, machine: Machine) -> Callable[..., Array]:
    attributes = op.attributes
    layer = _Layer(
        machine,
        Window.of(op),
        int(attributes["groups"]),
        attributes["is_depthwise"],
        Activation[attributes["activation"].upper()],
        float(attributes["slope"]),
    )
    return _runner(layer)


def layer_kernel(vector_bits: int, columns: int) -> str:
    """For weights that are packed in panels of so many columns."""
    return "layer" if columns == TILES[vector_bits].columns else "narrow_layer"


@lru_cache(PLANS)
def _runner(layer: _Layer) -> Callable[..., Array]:
    dense, key = np.ascontiguousarray, _Key(layer)

    def run(image: Array, weights: Array, *rest: Array) -> Array:
        """`rest` is a bias, perhaps a scale and an offset, and perhaps a residual."""
        vectors, residual = (rest, None) if len(rest) % 2 else (rest[:-1], rest[-1])
        sizes = tuple([each.size for each in vectors])
        shape, launch = _plan(key, image.shape, weights.shape, sizes, residual is not None)
        if residual is not None and residual.shape != shape:
            if broadcast_shape([shape, residual.shape]) != shape:
                plain = _runner(layer._replace(activation=Activation.NONE))(
                    image, weights, *vectors
                )
                return _ACTIVATIONS[layer.activation](plain + residual, layer.slope)
            residual = np.broadcast_to(residual, shape)
        result = empty(shape)
        if launch:
            function, target, schedule = launch
            bias = scale = offset = dense(vectors[0], FLOAT)
            if len(vectors) > 1:
                scale, offset = dense(vectors[1], FLOAT), dense(vectors[2], FLOAT)
            image, weights = dense(image, FLOAT), dense(weights, FLOAT)
            addend = bias if residual is None else dense(residual, FLOAT)
            function((target, schedule, image, weights, bias, scale, offset, addend, result))
        elif result.size:
            for n in range(len(image)):
                own = vectors if residual is None else (*vectors, residual[n : n + 1])
                result[n] = run(image[n : n + 1], weights, *own)[0]
        return result

    return run


class _Key:
    """Stands for a layer, and is quick to hash."""

    def __init__(self, layer: _Layer) -> None:
        self.layer = layer


@lru_cache(PLANS)
def _plan(
    key: _Key, image: Shape, weights: Shape, vectors: tuple[int, ...], has_residual: bool
) -> tuple[Shape, Launch | None]:
    """The result's shape. There is no launch if that is empty, or the batch too large for one."""
    (machine, window, groups, is_depthwise, activation, slope), outputs = key.layer, vectors[0]
    _, height, width = geometry = Geometry.of(window, image)
    shape = (image[0], height.output, width.output, outputs) if window else (*image[:-1], outputs)
    tile, taps = tile_for(machine.vector_bits, outputs // groups), height.taps * width.taps
    channels = outputs if is_depthwise else weights[1] // taps * groups
    if image[-1:] != (channels,):
        raise Invalid(f"has an input of shape {list(image)}, but weights for a depth of {channels}")
    depth = taps * (1 if is_depthwise else channels // groups)
    panels = ceil(outputs, panel_columns(tile, outputs, groups))
    is_packed = depth and not outputs % groups and weights == (panels, depth, tile.columns)
    is_in_range = taps <= MOST_TAPS and not (window and channels > MOST_PADDED_CHANNELS)
    if not is_packed or not is_in_range or set(vectors) != {outputs}:
        raise NotSupported(f"has weights packed as {list(weights)}, which do not suit the kernel")
    if 0 in shape:
        return shape, None
    if window and geometry.reach > MOST_PIXELS:
        if geometry.batch == 1:
            raise NotSupported(f"has an image of shape {list(image)}, which is too large")
        return shape, None
    parts = groups, is_depthwise, len(vectors) > 1, has_residual, activation, slope
    schedule = layer_schedule(LayerShape(geometry, channels, outputs, *parts), tile)
    kernel = layer_kernel(machine.vector_bits, tile.columns)
    return shape, launch_of(kernel, schedule.flattened(), machine)
