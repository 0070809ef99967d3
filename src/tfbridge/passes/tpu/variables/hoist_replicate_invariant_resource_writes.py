"""Store sinking, with replicas in the place of a loop's iterations."""

from tfbridge.dialects import tf_device
from tfbridge.dialects.tf.types import handles
from tfbridge.dialects.tf.variables import ASSIGN
from tfbridge.dialects.tf_device import Replicate
from tfbridge.ir import Operation, Value, function_pass
from tfbridge.ir.dominance import is_inside


@function_pass("tf-hoist-replicate-invariant-resource-writes")
def hoist_replicate_invariant_resource_writes(function: Operation) -> None:
    """Moves the last write to a variable that all replicas share to after the replicate.

    It then happens once, with the first replica's value.
    """
    for op in function.walk(tf_device.REPLICATE, post_order=True):
        for assign in _last_shared_writes(op):
            value = assign.operands[1]
            op.body.terminator.append_operand(value)
            results = [op.append_result(value.type) for _ in range(Replicate(op).n)]
            assign.set_operand(1, results[0])
            assign.move_after(op)


def _last_shared_writes(replicate: Operation) -> list[Operation]:
    """From the last to the first."""
    writes = []
    used_later: set[Value] = set()
    for op in reversed(replicate.body.ops):
        handle = op.operands[0] if op.name == ASSIGN else None
        if handle is not None and handle not in used_later and not is_inside(handle, replicate):
            writes.append(op)
        used_later.update(handles(op.nested_operands()))
    return writes
