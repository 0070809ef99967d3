"""Running `tfbridge.layer`."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from tfbridge.dialects.tf.calling import Invalid, NotSupported
from tfbridge.dialects.tfbridge import LAYER_EXTRAS
from tfbridge.ir import Array, Operation
from tfbridge.microkernels.calls.buffers import FLOAT, empty, status_words
from tfbridge.microkernels.calls.fusions import Layouts, dense
from tfbridge.microkernels.calls.machine import PLANS, Launch, Machine, launch_of
from tfbridge.microkernels.calls.rooms import Allocator
from tfbridge.microkernels.calls.shapes import Shape, broadcast_shape, pixel_step
from tfbridge.microkernels.interface import (
    FLOAT_BYTES,
    MOST_GATED_CHANNELS,
    MOST_PADDED_CHANNELS,
    MOST_PIXELS,
    MOST_TAPS,
    TILES,
    Activation,
    Tile,
    panel_columns,
    tile_for,
)
from tfbridge.microkernels.scheduling import LayerShape, ceil, layer_schedule, winograd_schedule
from tfbridge.microkernels.windows import Geometry, Window


class _Layer(NamedTuple):
    """Layers that are equal in this share their plans."""

    machine: Machine
    window: Window | None
    """None for a product."""
    groups: int
    is_depthwise: bool
    activation: Activation
    slope: float
    extras: tuple[str, ...]
    has_means: bool


@dataclass(frozen=True, eq=False)
class _Plan:
    """How a layer runs on operands of given layouts."""

    machine: Machine
    shape: Shape
    sizes: LayerShape | None
    """None unless the kernel can take the operands as they are."""


def layer_runner(op: Operation, machine: Machine) -> Callable[..., Array | list[Array]]:
    attributes = op.attributes
    layer = _Layer(
        machine,
        Window.of(op),
        int(attributes["groups"]),
        attributes["is_depthwise"],
        Activation[attributes["activation"].upper()],
        float(attributes["slope"]),
        tuple(attributes["extras"]),
        attributes["has_means"],
    )
    return _runner(layer)


def _kernel(vector_bits: int, columns: int, form: str = "layer") -> str:
    """For weights that are packed in panels of so many columns."""
    return form if columns == TILES[vector_bits].columns else f"narrow_{form}"


class _Runner:
    """Runs a layer on any operands."""

    def __init__(self, layer: _Layer) -> None:
        self.layer = layer
        # The bias stands in for any that it lacks.
        numbers = (3 + layer.extras.index(x) if x in layer.extras else 2 for x in LAYER_EXTRAS)
        self._extras = itemgetter(*numbers)

    def __call__(self, *operands: Array, out: Allocator = empty) -> Array | list[Array]:
        plan = _plan(self, tuple([(x.shape, x.strides, x.dtype) for x in operands]))
        if plan.sizes is None:
            return self._with_means(self._irregular(operands, plan))
        result = out(plan.shape)
        scale, offset, residual, gate = self._extras(operands)
        buffers = *operands[:3], scale, offset, residual, result, gate
        if winograd := _winograd(plan, result.strides[-2]):
            launch, seat_floats = winograd
            status = status_words(launch.seats + 1)
            launch(*buffers, result, empty((launch.seats * seat_floats,)), status)
            if not status[0]:
                return self._with_means(result)
        launch, tiles = _plain(plan, result.strides[-2])
        means = empty((len(result), 1, tiles, result.shape[-1])) if tiles else result
        launch(*buffers, means, result, result)
        return [result, means] if tiles else result

    def _with_means(self, result: Array) -> Array | list[Array]:
        return [result, result] if self.layer.has_means else result

    def _irregular(self, operands: Sequence[Array], plan: _Plan) -> Array:
        """By way of layers whose operands the kernel can take."""
        layer, shape = self.layer._replace(has_means=False), plan.shape
        image, weights, bias, *rest = (dense(each, layer.machine) for each in operands)
        extras = dict(zip(layer.extras, rest, strict=True))

        def run(layer: _Layer, *first: Array, **extras: Array) -> Array:
            result = _runner(layer._replace(extras=tuple(extras)))(*first, *extras.values())
            assert not isinstance(result, list)
            return result

        if "gate" in extras and not _is_gate(extras["gate"].shape, image.shape):
            gate = extras.pop("gate")
            return run(layer, image * gate, weights, bias, **extras)
        if "residual" in extras and extras["residual"].shape != shape:
            residual, tile = extras.pop("residual"), tile_for(layer.machine.vector_bits, bias.size)
            plain = layer._replace(activation=Activation.NONE)
            total = run(plain, image, weights, bias, **extras) + residual
            # A depthwise layer whose weights are ones does only the activation.
            ones = np.ones((ceil(total.shape[-1], tile.columns), 1, tile.columns), FLOAT)
            alone = layer._replace(window=None, groups=1, is_depthwise=True)
            return run(alone, total, ones, np.zeros(total.shape[-1], FLOAT))
        if 0 in shape:
            return np.empty(shape, FLOAT)
        if not layer.window or Geometry.of(layer.window, image.shape).reach <= MOST_PIXELS:
            return run(layer, image, weights, bias, **extras)
        if len(image) == 1:
            raise NotSupported(f"has an image of shape {list(image.shape)}, which is too large")
        result = np.empty(shape, FLOAT)
        for n in range(len(image)):
            own = {k: x[n : n + 1] if k in ("residual", "gate") else x for k, x in extras.items()}
            result[n] = run(layer, image[n : n + 1], weights, bias, **own)[0]
        return result


_runner = lru_cache(PLANS)(_Runner)


def _is_gate(gate: Shape, image: Shape) -> bool:
    return gate == (image[0], *[1] * (len(image) - 2), image[-1])


@lru_cache(PLANS)
def _plan(runner: _Runner, layouts: Layouts) -> _Plan:
    machine, window, groups, is_depthwise, activation, slope, names, has_means = runner.layer
    (image, strides, _), (weights, _, _), *rest = layouts
    shapes = dict(zip(("bias", *names), (shape for shape, _, _ in rest), strict=True))
    gate, residual = shapes.pop("gate", None), shapes.pop("residual", None)
    is_regular = all(dtype == FLOAT for _, _, dtype in layouts) and all(
        pixel_step(*each[:2]) == math.prod(each[0][-1:]) * FLOAT_BYTES for each in layouts[1:]
    )
    if gate is not None and not _is_gate(gate, image):
        image, is_regular = broadcast_shape([image, gate]), False
    geometry, outputs = Geometry.of(window, image), math.prod(shapes["bias"])
    shape = geometry.result_shape(image, outputs) if window else (*image[:-1], outputs)
    tile = tile_for(machine.vector_bits, outputs // groups)
    channels = outputs if is_depthwise else weights[1] // geometry.taps * groups
    if image[-1:] != (channels,):
        raise Invalid(f"has an input of shape {list(image)}, but weights for a depth of {channels}")
    depth = geometry.taps * (1 if is_depthwise else channels // groups)
    panels = ceil(outputs, panel_columns(tile, outputs, groups))
    is_packed = depth and not outputs % groups and weights == (panels, depth, tile.columns)
    most_channels = MOST_GATED_CHANNELS if gate else MOST_PADDED_CHANNELS if window else channels
    is_in_range = geometry.taps <= MOST_TAPS and channels <= most_channels
    if not is_packed or not is_in_range or set(map(math.prod, shapes.values())) != {outputs}:
        raise NotSupported(f"has weights packed as {list(weights)}, which do not suit the kernel")
    if residual not in (None, shape):
        broadcast_shape([shape, residual])
        is_regular = False
    step = pixel_step(image, strides) if is_regular else None
    if not step or 0 in shape or (window and geometry.reach > MOST_PIXELS):
        return _Plan(machine, shape, None)
    parts = groups, is_depthwise, "scale" in names, residual is not None, activation, slope
    sizes = LayerShape(geometry, channels, outputs, *parts, image_step=step)
    return _Plan(machine, shape, sizes._replace(has_gate=gate is not None, has_means=has_means))


def _placed(plan: _Plan, output_step: int) -> tuple[LayerShape, Tile]:
    assert plan.sizes is not None
    tile = tile_for(plan.machine.vector_bits, plan.sizes.outputs // plan.sizes.groups)
    return plan.sizes._replace(output_step=output_step), tile


@lru_cache(PLANS)
def _plain(plan: _Plan, output_step: int) -> tuple[Launch, int]:
    """It also gives the tiles of an image, if their means are wanted."""
    sizes, tile = _placed(plan, output_step)
    schedule = layer_schedule(sizes, tile)
    kernel = _kernel(plan.machine.vector_bits, tile.columns)
    return launch_of(kernel, schedule.flattened(), plan.machine), schedule.image_tiles


@lru_cache(PLANS)
def _winograd(plan: _Plan, output_step: int) -> tuple[Launch, int] | None:
    """It also gives the floats of a seat's workspace."""
    sizes, tile = _placed(plan, output_step)
    if (found := winograd_schedule(sizes, tile)) is None:
        return None
    schedule, layout = found
    kernel = _kernel(plan.machine.vector_bits, tile.columns, "winograd")
    launch = launch_of(kernel, [*schedule.flattened(), *layout], plan.machine)
    return launch, layout.seat_bytes // FLOAT_BYTES
