"""The collectives of `tf.distribute`, for a program whose replicas are the members of the group."""

from collections.abc import Sequence

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.stablehlo.builder import Declined, HloBuilder
from tfbridge.ir import Array, Operation, Value
from tfbridge.legalize.dynamic import dynamic_lowering, sizes
from tfbridge.legalize.native.collectives import reduce_across


def _groups(size: Value, key: Value) -> Array:
    if assignment := size.defined_by("tf.CollectiveAssignGroupV2"):
        groups = tf.constant_array(assignment.operands[0])
        if groups is None or key.op is not assignment:
            raise Declined("needs its group's size and key from one constant assignment")
        return groups
    count = tf.constant_ints(size)
    if count is None or len(count) != 1 or not 0 < count[0] <= 1 << 20:
        raise Declined("needs the size of its group at compile time")
    return np.arange(count[0])[None]


@dynamic_lowering("tf.CollectiveReduceV2")
def _reduce(
    b: HloBuilder, op: Operation, x: Value, size: Value, key: Value, *_: Value
) -> Sequence[Value]:
    sizes.dims_of(x)
    groups = _groups(size, key)
    total = reduce_across(b, x, groups, reduce_op=op.attributes["merge_op"])
    return [b.divide(total, groups.shape[1]) if op.attributes["final_op"] == "Div" else total]
