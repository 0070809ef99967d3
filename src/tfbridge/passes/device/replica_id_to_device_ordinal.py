"""Binding of embedding ops to TPU cores, once replicas have been unrolled."""

from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.devices import module_devices
from tfbridge.ir import Operation, function_pass, symbol_table
from tfbridge.passes.device.replicate_to_island import REPLICA_ID

_ORDINAL, _UNSET = "device_ordinal", -1


@function_pass("tf-replica-id-to-device-ordinal")
def replica_id_to_device_ordinal(function: Operation) -> None:
    """Sets the `device_ordinal` of each embedding enqueue from its replica and `tf.devices`.

    A function's only enqueue goes to device 0.
    """
    ops = [op for op in function.walk(*traits.EMBEDDING_ENQUEUE) if REPLICA_ID in op.attributes]
    devices = module_devices(symbol_table(function)) if ops else []
    tpu_count = sum(device.type == "TPU" for device in devices)
    for op in ops if tpu_count else ():
        replica = op.required(REPLICA_ID, int)
        if len(ops) == 1:
            op.attributes[_ORDINAL] = 0
        elif op.attributes.get(_ORDINAL, _UNSET) == _UNSET:
            op.attributes[_ORDINAL] = replica % tpu_count
