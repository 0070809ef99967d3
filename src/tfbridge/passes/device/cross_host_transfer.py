"""Insertion of explicit communication between the hosts of a distributed job."""

from itertools import count

from tfbridge.dialects import func, tf_device
from tfbridge.dialects.tf.devices import device_of, device_of_value
from tfbridge.ir import Block, Builder, Operation, Value, module_pass
from tfbridge.passes.device.hosts import host_name


@module_pass("tf-cross-host-transfer")
def cross_host_transfer(module: Operation) -> None:
    """Puts a send and a receive on every value that an op on another host uses."""
    keys = (f"key-{number}" for number in count())
    received: dict[tuple[Value, Block, str], Value] = {}
    for op in (op for function in func.functions(module) for op in function.walk()):
        if op is op.block.last or op.name == tf_device.SEND:
            continue
        target = host_name(device_of(op))
        for number, value in enumerate(op.operands):
            if host_name(device_of_value(value)) != target:
                if (value, op.block, target) not in received:
                    received[value, op.block, target] = _transfer(value, op, next(keys))
                op.set_operand(number, received[value, op.block, target])


def _transfer(value: Value, user: Operation, key: str) -> Value:
    source, target, b = device_of_value(value), device_of(user), Builder.before(user)
    sending = {"key": key, "dst_host": host_name(target), "device": source}
    b.create(tf_device.SEND, [value], (), sending)
    receiving = {"key": key, "src_host": host_name(source), "device": target}
    return b.create(tf_device.RECEIVE, (), [value.type], receiving).result
