"""Decomposition of compound ops on variables. The rules are in `variables/`."""

from tfbridge.ir import Operation, function_pass
from tfbridge.passes.state.seed_random_ops import advance_generators
from tfbridge.passes.state.variables.decomposition import decompose


@function_pass("tf-device-decompose-resource-ops")
def decompose_resource_ops(function: Operation, *, strict: bool = False) -> None:
    """Spells out optimizer updates, gathers and scatters on variables as read, compute, assign.

    `strict` is for compiling: it adds the checks of shapes that the CPU kernels make.
    """
    advance_generators(function)
    decompose(function.walk(), strict)
