"""The way back from HLO to TensorFlow. Its rules are in `legalize/raising`."""

from tfbridge.ir import Operation, module_pass
from tfbridge.legalize.raising.driver import raise_module


@module_pass("tf-legalize-hlo")
def legalize_hlo(module: Operation, *, strict: bool = False) -> None:
    """Raises StableHLO, MHLO and CHLO to `tf` ops.

    StableHLO becomes plain ops that TensorFlow's CPU kernels run. MHLO takes the forms that tf-opt
    gives it, which leave scatters alone and may need XLA or a GPU. With `strict`, MHLO becomes
    plain ops too, and an op that cannot be raised is an error.
    """
    raise_module(module, strict)
