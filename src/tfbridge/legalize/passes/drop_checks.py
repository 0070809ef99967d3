from tfbridge.dialects.tfbridge import CHECK
from tfbridge.ir import Operation, erase_dead_ops, function_pass

DROPPED_CHECKS = "tfbridge.dropped_checks"


@function_pass("tfbridge-drop-checks")
def drop_checks(function: Operation) -> None:
    """Erases `tfbridge.check` ops, and lists them in the function's `tfbridge.dropped_checks`."""
    checks = list(function.walk(CHECK))
    listed = [(op.location.describe(), op.attributes["message"]) for op in checks]
    function.attributes[DROPPED_CHECKS] = tuple(listed)
    for op in checks:
        op.erase()
    erase_dead_ops(function)
