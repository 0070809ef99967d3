"""Our own custom calls: to the host, and to the microkernel."""

import re

from tfbridge.dialects.tfbridge import LAYER, MICROKERNEL_OPS
from tfbridge.ir import UNKNOWN, NameLoc, Operation

CUSTOM_CALL = "stablehlo.custom_call"
HOST_TARGET, MICROKERNEL_TARGET = "tfbridge.host_call", LAYER
KEY = "backend_config"
SEND_KEY, RECV_KEY, RECEIVED = "tfbridge.send_key", "tfbridge.recv_key", "tfbridge.received"
"""On a call to the host: its two channels, and the types that it gets back."""
TURN_KEY = "tfbridge.turn_key"
"""On one that begins a turn of a loop: the channel of the loop's condition."""
SHAPE_ASSERTION = "shape_assertion"
"""StableHLO's own: a condition on sizes, which is decided when they are refined."""


def host_calls(scope: Operation) -> list[Operation]:
    return [
        op for op in scope.walk(CUSTOM_CALL) if op.attributes["call_target_name"] == HOST_TARGET
    ]


def microkernel_calls(module: Operation) -> list[Operation]:
    return [
        op for op in module.walk() if op.attributes.get("call_target_name") == MICROKERNEL_TARGET
    ]


def refuse_microkernel_calls(module: Operation) -> None:
    """The microkernel believes the sizes that it is given, so they must not come from a model."""
    for op in microkernel_calls(module):
        raise op.error(
            f"calls '{MICROKERNEL_TARGET}', which a model may not", "use the model before tuning"
        )
    for op in module.walk(*MICROKERNEL_OPS):
        raise op.error(
            "is made by tuning, and a model may not hold it", "use the model before tuning"
        )


def name_microkernel_calls(module: Operation) -> bool:
    """Leaves locations on those alone, if there are any. XLA's traces then name them by node."""
    names = {op: op.location.node_name or "layer" for op in microkernel_calls(module)}
    for op in module.walk() if names else ():
        op.location = NameLoc(re.sub(r"[^a-zA-Z0-9]", "_", names[op])) if op in names else UNKNOWN
    return bool(names)
