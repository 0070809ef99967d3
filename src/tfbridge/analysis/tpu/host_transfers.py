"""The ops through which a device program talks to its host, and the ops that come to run them."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from tfbridge.dialects import func
from tfbridge.dialects.tf import calls
from tfbridge.dialects.tf.types import string
from tfbridge.ir import Operation, TensorType
from tfbridge.ir.ordering import reachable

# On the device
HOST_COMPUTE = "tf._XlaHostComputeMlir"
SEND_TO_HOST, RECEIVE_FROM_HOST = "tf.XlaSendToHost", "tf.XlaRecvFromHost"

# On the host
RECEIVE_AT_HOST, SEND_FROM_HOST = "tf._XlaRecvAtHost", "tf._XlaSendFromHost"
PROGRAM_KEY = "tf._XlaCompileMlirPlaceholderProgramKey"
PROGRAM_KEY_TYPE = TensorType((3,), string)
DEVICE_ORDINAL = "tf._TPUDeviceOrdinalPlaceholder"


def key_position(transfer: Operation) -> int:
    """Of the program's key, among the operands of a transfer on the host. An ordinal may follow."""
    takes_ordinal = transfer.name not in (RECEIVE_AT_HOST, SEND_FROM_HOST)
    return len(transfer.operands) - 1 - takes_ordinal


def channel_keys(transfer: Operation) -> tuple[str, str]:
    """Under which a transfer on the device sends, and under which it receives."""
    key = transfer.attributes.get("key", "")
    if transfer.name == "tf.XlaHostCompute":
        key = f"host_compute_channel_{key}"
    return transfer.attributes.get("send_key") or key, transfer.attributes.get("recv_key") or key


def to_host_key(key: str, number: int = 0) -> str:
    """Under which one tensor of a transfer meets its receiver."""
    return f"{key}_dtoh_{number}"


def to_device_key(key: str, number: int = 0) -> str:
    return f"{key}_htod_{number}"


def communicating_ops(
    module: Operation, is_transfer: Callable[[Operation], bool]
) -> list[Operation]:
    """Once each: the transfers, the ops and functions round them, and the users of those."""
    users = defaultdict(list)
    for op in module.walk():
        for function in calls.called_functions(op):
            users[function].append(op)

    def outer(op: Operation) -> Iterable[Operation]:
        return users[op] if op.name == func.FUNC else {op.parent_op or module} - {module}

    return reachable(filter(is_transfer, module.walk()), outer)
