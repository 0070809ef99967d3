"""Moves between space and batch whose margins are worked out from open sizes.

A dilated convolution pads its image to a multiple of the dilation. Symbols cannot state that sum,
so the margins go first or last, and the kernel gets none.
"""

from collections.abc import Sequence

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Operation, Value
from tfbridge.kernels.jax_registry import built_in_kernels
from tfbridge.legalize.dynamic import dynamic_lowering, sizes
from tfbridge.legalize.dynamic.constraints import Operands
from tfbridge.legalize.dynamic.polymorphic import lower_by_kernel
from tfbridge.legalize.dynamic.sizes import Size


@dynamic_lowering("tf.SpaceToBatchND")
def _space_to_batch(b: HloBuilder, op: Operation, x: Value, *block: Value) -> Sequence[Value]:
    before, after = _margins(b, op, x, *block)
    rows = zip(sizes.shape_of(b, x), before, after, strict=True)
    shape = [
        size if isinstance(low, int) else b.add(b.add(low, high), size) for size, low, high in rows
    ]
    edges = [sizes.as_vector(b, each) for each in (before, after, [0] * len(before))]
    zero = b.scalar(0, x.type.element)
    padded = b.hlo("dynamic_pad", [x, zero, *edges], sizes.type_with(x.type, shape))
    return [_without_margins(b, op, padded, *block)]


@dynamic_lowering("tf.BatchToSpaceND")
def _batch_to_space(b: HloBuilder, op: Operation, x: Value, *block: Value) -> Sequence[Value]:
    before, after = _margins(b, op, x, *block)
    whole = _without_margins(b, op, x, *block)
    lengths = [
        size if isinstance(low, int) else b.subtract(sizes.as_value(b, size), b.add(low, high))
        for size, low, high in zip(sizes.shape_of(b, whole), before, after, strict=True)
    ]
    return [sizes.sliced(b, whole, before, lengths)]


def _margins(
    b: HloBuilder, op: Operation, x: Value, blocks: Value, margins: Value
) -> tuple[list[Size], list[Size]]:
    """Before and after each dimension. They are the number 0 outside the blocks."""
    if (counts := tf.constant_ints(blocks)) is None or tf.constant_array(margins) is not None:
        raise Declined("needs a constant block shape")
    entries, rest = sizes.entries_of(b, margins), len(sizes.dims_of(x)) - 1 - len(counts)
    if rest < 0 or margins.type.shape != (len(counts), 2):
        raise Invalid(f"cannot take the margins {margins.type} for {x.type} in blocks of {counts}")
    for each in entries:
        sizes.assert_shapes(b, b.compare("GE", each, 0), f"'{op.name}' has a margin of {{0}}", each)
    return [0, *entries[::2], *[0] * rest], [0, *entries[1::2], *[0] * rest]


def _without_margins(
    b: HloBuilder, op: Operation, x: Value, blocks: Value, margins: Value
) -> Value:
    counts = tf.constant_array(blocks)
    assert counts is not None
    constants = {1: counts, 2: np.zeros(margins.type.dims, margins.type.dtype)}
    operands = Operands([x.type, blocks.type, margins.type], constants)
    return lower_by_kernel(b, op, built_in_kernels()[op.name], [x, blocks, margins], operands)[0]
