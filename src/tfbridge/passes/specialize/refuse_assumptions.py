"""The end of a pipeline whose output runs without us."""

from tfbridge.dialects import tfbridge
from tfbridge.ir import Operation, function_pass


@function_pass("tfbridge-refuse-assumptions")
def refuse_assumptions(function: Operation) -> None:
    """Fails if one of the compiler's own assumptions is left, since StableHLO cannot check it."""
    tfbridge.refuse_assumptions(function)
