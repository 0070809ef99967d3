"""The calls of the microkernel in a module."""

import re

from tfbridge.ir import UNKNOWN, NameLoc, Operation
from tfbridge.microkernels.interface import TARGET


def microkernel_calls(module: Operation) -> list[Operation]:
    return [op for op in module.walk() if op.attributes.get("call_target_name") == TARGET]


def refuse_microkernel_calls(module: Operation) -> None:
    """The microkernel believes the sizes that it is given, so they must not come from a model."""
    for op in microkernel_calls(module):
        raise op.error(f"calls '{TARGET}', which a model may not", "use the model before tuning")


def name_microkernel_calls(module: Operation) -> bool:
    """Leaves locations on those alone, if there are any. XLA's traces then name them by node."""
    names = {op: op.location.node_name or "layer" for op in microkernel_calls(module)}
    for op in module.walk() if names else ():
        op.location = NameLoc(re.sub(r"[^a-zA-Z0-9]", "_", names[op])) if op in names else UNKNOWN
    return bool(names)
