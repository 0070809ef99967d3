"""Finding the calls of the microkernel, and keeping models from making their own."""

from tfbridge.ir import Operation
from tfbridge.microkernels.interface import TARGET


def microkernel_calls(module: Operation) -> list[Operation]:
    return [op for op in module.walk() if op.attributes.get("call_target_name") == TARGET]


def refuse_microkernel_calls(module: Operation) -> None:
    """The microkernel believes the sizes that it is given, so they must not come from a model."""
    for op in microkernel_calls(module):
        raise op.error(f"calls '{TARGET}', which a model may not", "use the model before tuning")
