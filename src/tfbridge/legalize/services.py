"""What the lowerings of every kind cover, and which operands they must know."""

from tfbridge.ir import Operation
from tfbridge.kernels.jax_registry import find_kernel
from tfbridge.kernels.user_registry import user_host_kernel
from tfbridge.legalize.devices import host_calls  # noqa: F401
from tfbridge.legalize.native import native_lowerings
from tfbridge.legalize.structure import structural_lowering


def can_lower(name: str) -> bool:
    """Whether ops of this name have a lowering of any kind."""
    if user_host_kernel(name):
        return False
    return bool(structural_lowering.get(name) or name in native_lowerings() or find_kernel(name))


def constant_operands(op: Operation) -> list[int]:
    """The numbers of the operands whose values the op's lowering must know."""
    tiers = native_lowerings().get(op.name), find_kernel(op.name)
    return sorted({number for tier in tiers if tier for number in tier.constant_operands(op)})
