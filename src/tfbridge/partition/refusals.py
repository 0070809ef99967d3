"""The ops that a model may not run, and those that nothing here can."""

from tfbridge.dialects import func
from tfbridge.dialects.tf import traits
from tfbridge.errors import plural
from tfbridge.executor import can_execute
from tfbridge.ir import Operation, error_at
from tfbridge.partition.host_ops import NO_LOWERING, describe_ops, host_reason


def forbidden_reason(name: str) -> str | None:
    """Such an op has no kernel. This says that it never will."""
    reasons = (reason for reason, ops in traits.OUTSIDE_EFFECTS.items() if name in ops)
    return next((f"{reason}, which a model may not do" for reason in reasons), None)


def unsupported_ops(module: Operation) -> dict[Operation, str]:
    """Those that neither the host nor XLA will run, with the reason."""
    found = {}
    for op in (op for function in func.functions(module) for op in function.walk()):
        if op.spec.dialect != "tf" or can_execute(op) or not host_reason(op):
            continue
        lacks = "no kernel" if host_reason(op) == NO_LOWERING else "no host kernel"
        found[op] = forbidden_reason(op.name) or f"has {lacks}"
    return found


def refuse_unfed(scope: Operation) -> None:
    for op in scope.walk("tf.Placeholder", "tf.PlaceholderV2"):
        raise op.error("is needed but not fed", "add it to the feeds")


def refuse_unsupported(module: Operation) -> None:
    """Before anything runs, and all at once."""
    refuse_unfed(module)
    if found := unsupported_ops(module):
        notes = describe_ops(found.items())
        if not all(forbidden_reason(op.name) for op in found):
            notes.append("tfbridge.kernel registers a kernel of your own for an op")
        raise error_at(next(iter(found)).location, f"cannot run {plural(len(found), 'op')}", *notes)
