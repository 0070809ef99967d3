"""Playing a tape for many iterations of a loop in one call.

The commands are written out once for each iteration. Its rows of the sequences, and its blocks for
results, lie a fixed step after those of the one before, from which it reads the state.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfbridge.ir import Array
from tfbridge.microkernels.calls.buffers import FLOAT, empty
from tfbridge.microkernels.calls.recording import Tape, View
from tfbridge.microkernels.interface import CACHE_LINE, FLOAT_BYTES, WORD
from tfbridge.microkernels.scheduling import ceil

_LINE = CACHE_LINE // FLOAT_BYTES
_MOST_BYTES = 1 << 20


class Recurrence(NamedTuple):
    """How the inputs of a tape change from one iteration to the next. The others stay."""

    rows: Sequence[int]
    """Each is a row of a contiguous array, which holds those of the later iterations too."""
    carried: Mapping[int, int]
    """Each has been the result of this number."""


def repeated(
    tape: Tape, recurrence: Recurrence, most: int, inputs: Sequence[Array]
) -> list[Array] | None:
    """The results, with a row for each iteration that it ran. None if it could run none."""
    views = [each for each in tape.results if isinstance(each, View)]
    if len(views) < len(tape.results) or not all(
        (inputs[n].shape, inputs[n].strides) == (views[result].shape, views[result].strides)
        for n, result in recurrence.carried.items()
    ):
        return None
    sizes = [ceil(size, _LINE) * _LINE for (size,) in tape.block_shapes]
    count = max(min(most, _MOST_BYTES // (sum(sizes) * FLOAT_BYTES + len(tape.bases) * WORD)), 1)
    blocks = [empty((count + 1, size)) for size in sizes]
    histories = [
        np.ndarray((count + 1, *shape), FLOAT, blocks[n], offset, (blocks[n].strides[0], *strides))
        for n, shape, offset, strides in views
    ]
    first, steps = list(inputs), {number: inputs[number].nbytes for number in recurrence.rows}
    for number, result in recurrence.carried.items():
        first[number] = history = histories[result]
        history[0], steps[number] = inputs[number], history.strides[0]
    statuses = np.zeros((count, *tape.statuses), np.int64)
    # In the order of the buffers. The commands and the arena stay where they are.
    advances = [0, 0, statuses[0].nbytes, *(steps.get(number, 0) for number in tape.used_inputs)]
    advances += (block.strides[0] for block in blocks)
    commands = np.zeros(count * len(tape.bases) + 1, np.int64)
    moved = np.outer(np.arange(count), np.array(advances)[tape.bases])
    np.add(tape.launch.schedule[:-1], moved, out=commands[:-1].reshape(moved.shape))
    buffers = [*(first[number] for number in tape.used_inputs), *(block[1:] for block in blocks)]
    tape.launch._replace(schedule=commands)(empty(tape.arena_shape), statuses, *buffers)
    return None if statuses[..., 0].any() else [each[1:] for each in histories]
