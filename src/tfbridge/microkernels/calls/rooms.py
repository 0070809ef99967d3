"""Concatenation in place: each part is written straight into its channels of the whole."""

from collections.abc import Callable

from tfbridge.ir import Array, Operation
from tfbridge.microkernels.calls.buffers import empty
from tfbridge.microkernels.calls.shapes import Shape

Allocator = Callable[[Shape], Array]
"""Gives a float32 array whose rows of the last axis are dense, and evenly apart."""


def in_room(op: Operation, run: Callable[..., Array]) -> Callable[..., Array | list[Array]]:
    """For an op with a `room`. Its runner takes an `Allocator` as `out`.

    A result that does not fit gets memory of its own, and joining the parts then fails.
    """
    start, stop, channels = map(int, op.attributes["room"])

    def opening(*operands: Array) -> list[Array]:
        rooms = []

        def out(shape: Shape) -> Array:
            rooms.append(empty((*shape[:-1], channels)))
            return _part(rooms[0], shape)

        result = run(*operands, out=out)
        return [result, rooms[0] if rooms else empty((*result.shape[:-1], channels))]

    def entering(*operands: Array) -> Array:
        return run(*operands[:-1], out=lambda shape: _part(operands[-1], shape))

    def _part(room: Array, shape: Shape) -> Array:
        part = room[..., start:stop]
        return part if part.shape == shape else empty(shape)

    return opening if len(op.results) > 1 else entering
