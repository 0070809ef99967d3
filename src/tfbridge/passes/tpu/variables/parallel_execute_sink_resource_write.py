"""Store sinking into parallel regions, which brings a write next to its `TPUExecute`."""

from tfbridge.analysis.tpu.dataflow import drop_parallel_results, only_assignment
from tfbridge.dialects import tf_device
from tfbridge.ir import Operation, Value, function_pass
from tfbridge.ir.dominance import is_available


@function_pass("tf-tpu-parallel-execute-sink-resource-write")
def tpu_parallel_execute_sink_resource_write(function: Operation) -> None:
    """Moves an assignment into the region of a `parallel_execute` that computes its value."""
    for op in function.walk(tf_device.PARALLEL_EXECUTE, post_order=True):
        sunk: set[Value] = set()
        for region, results in zip(op.regions, tf_device.region_results(op), strict=True):
            end = region.entry.terminator
            for value, result in zip(end.operands, results, strict=True):
                if (assign := only_assignment(result)) and _can_sink(assign, op):
                    assign.set_operand(1, value)
                    assign.move_before(end)
                    sunk.add(result)
        drop_parallel_results(op, sunk)


def _can_sink(assign: Operation, parallel: Operation) -> bool:
    """It must not overtake another use of its variable."""
    handle, block = assign.operands[0], parallel.block
    if assign.block is not block or not is_available(handle, parallel):
        return False
    others = (each for user in handle.users if (each := block.ancestor_of(user)))
    return not any(parallel.is_before(each) and each.is_before(assign) for each in others)
