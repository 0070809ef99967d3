"""A guard against the models that would crash XLA or the process."""

from tfbridge.dialects.stablehlo.custom_calls import refuse_microkernel_calls
from tfbridge.dialects.tf.sizes import refuse_huge_tensors
from tfbridge.ir import Operation, module_pass


@module_pass("tfbridge-check-limits")
def check_limits(module: Operation) -> None:
    """Refuses tensors too large to allocate, and a model's own calls of the microkernel."""
    refuse_huge_tensors(module)
    refuse_microkernel_calls(module)
