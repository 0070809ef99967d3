"""Dead code elimination."""

from tfbridge.ir import Operation, erase_dead_ops, function_pass


@function_pass("tfbridge-dce")
def dce(function: Operation) -> None:
    """Erases the ops that have no effect and whose results nothing uses."""
    erase_dead_ops(function)
