"""What the executor calls for each op of the `tfbridge` dialect that a microkernel computes."""

from collections.abc import Callable, Sequence
from typing import Any

from tfbridge.dialects import tfbridge
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.ir import Array, Operation
from tfbridge.microkernels.calls.attention import attention_runner
from tfbridge.microkernels.calls.fusions import fusion_runner, select_runner
from tfbridge.microkernels.calls.layers import layer_runner
from tfbridge.microkernels.calls.machine import Machine
from tfbridge.microkernels.calls.pools import pool_runner
from tfbridge.microkernels.calls.products import product_runner
from tfbridge.microkernels.calls.resampling import concat_runner, resample_runner
from tfbridge.microkernels.calls.rooms import in_room

__all__ = ["Machine", "Runner", "runner_for"]

Runner = Callable[..., Array | Sequence[Array]]
"""Takes an array for each operand. It gives one for each result, in a list if there are several."""

_RUNNERS: dict[str, Callable[[Operation, Machine], Callable[..., Any]]] = {
    tfbridge.ATTENTION: attention_runner,
    tfbridge.CONCAT: concat_runner,
    tfbridge.LAYER: layer_runner,
    tfbridge.POOL: pool_runner,
    tfbridge.PRODUCT: product_runner,
    tfbridge.RESAMPLE: resample_runner,
    tfbridge.SELECT: select_runner,
}


def runner_for(op: Operation, machine: Machine) -> Runner:
    """An error names the model's own op, as it does in every tier."""
    if op.name == tfbridge.FUSION:
        return fusion_runner(op, machine)
    plain = _RUNNERS[op.name](op, machine)
    run: Runner = in_room(op, plain) if "room" in op.attributes else plain

    def run_as_source(*operands: Array) -> Array | Sequence[Array]:
        try:
            return run(*operands)
        except Invalid as fault:
            raise fault.at(Operation(op.attributes["source"], location=op.location)) from None

    return run_as_source
