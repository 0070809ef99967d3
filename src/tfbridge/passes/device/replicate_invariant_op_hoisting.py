"""Invariant code motion, with replicas in the place of a loop's iterations."""

from collections.abc import Iterable

from tfbridge.analysis.tpu.host_transfers import DEVICE_ORDINAL
from tfbridge.dialects import tf_device
from tfbridge.dialects.tf.devices import device_of
from tfbridge.dialects.tf_device import Replicate
from tfbridge.ir import Builder, Operation, function_pass


@function_pass("tf-replicate-invariant-op-hoisting")
def replicate_invariant_op_hoisting(function: Operation) -> None:
    """Moves ops that have the same inputs and device in every replica ahead of the replicate.

    Such an op then runs once, whatever its effects: that is how a program is compiled only once.
    All replicas are taken to have the shapes of the first.
    """
    for op in function.walk(tf_device.REPLICATE, post_order=True):
        replicate = Replicate(op)
        for shape in op.walk("tf.Shape"):
            if not _has_device_per_replica(replicate, (shape, *shape.ancestors())):
                _ask_first_replica(replicate, shape)
        for inner in op.body.without_terminator:
            if _is_invariant(replicate, inner):
                inner.move_before(op)


def _has_device_per_replica(replicate: Replicate, ops: Iterable[Operation]) -> bool:
    return any(device_of(op) in replicate.devices for op in ops)


def _ask_first_replica(replicate: Replicate, shape: Operation) -> None:
    value = shape.operands[0]
    read = value.defined_by("tf.ReadVariableOp")
    source = read.operands[0] if read else value
    if Replicate.owning(source) != replicate:
        return
    first = replicate.operand(source, 0)
    if read:
        shape.replace([Builder.before(shape).value("tf.VariableShape", [first], shape.result.type)])
    else:
        shape.set_operand(0, first)


def _is_invariant(replicate: Replicate, op: Operation) -> bool:
    ops = [op, *op.walk()]
    return (
        all(value.block is not replicate.op.body for each in ops for value in each.operands)
        and all(each.name != DEVICE_ORDINAL for each in ops)
        and not _has_device_per_replica(replicate, ops)
    )
