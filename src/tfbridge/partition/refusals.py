"""The ops that a model may not run, and those that nothing here can."""

from tfbridge.dialects import func
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.datasets import is_memory_cache
from tfbridge.dialects.tf.libraries import library_of
from tfbridge.errors import plural
from tfbridge.executor import can_execute
from tfbridge.ir import Operation, error_at
from tfbridge.kernels.user_registry import how_to_register
from tfbridge.partition.host_ops import NO_LOWERING, describe_ops, host_reason


def forbidden_reason(op: Operation) -> str | None:
    """Such an op has no kernel. This says that it never will."""
    if is_memory_cache(op):
        return None
    reasons = (reason for reason, ops in traits.OUTSIDE_EFFECTS.items() if op.name in ops)
    return next((f"{reason}, which a model may not do" for reason in reasons), None)


def unsupported_ops(module: Operation) -> dict[Operation, str]:
    """Those that neither the host nor XLA will run, with the reason."""
    found = {}
    for op in (op for function in func.functions(module) for op in function.walk()):
        if op.spec.dialect != "tf" or can_execute(op) or not host_reason(op):
            continue
        lacks = "no kernel" if host_reason(op) == NO_LOWERING else "no host kernel"
        source = f"comes from {library}, and " if (library := library_of(op.name)) else ""
        found[op] = forbidden_reason(op) or f"{source}has {lacks}"
    return found


def refuse_unfed(scope: Operation) -> None:
    for op in scope.walk("tf.Placeholder", "tf.PlaceholderV2"):
        raise op.error("is needed but not fed", "add it to the feeds")


def _advice(ops: list[Operation]) -> str:
    """An example for an op that XLA could never take, if there is one."""
    op = next((op for op in ops if host_reason(op) != NO_LOWERING), ops[0])
    name = op.name.removeprefix("tf.")
    if host_reason(op) != NO_LOWERING:
        return f'tfbridge.kernel("{name}", host=True) registers a NumPy kernel of your own'
    return how_to_register(name)


def refuse_unsupported(module: Operation) -> None:
    """Before anything runs, and all at once."""
    refuse_unfed(module)
    if found := unsupported_ops(module):
        notes = describe_ops(found.items())
        allowed = [op for op in found if not forbidden_reason(op)]
        if any(op.name in traits.DATASET for op in allowed):
            notes.append(
                "a kernel of your own cannot be a stage of a dataset; save the model without it"
            )
        if allowed := [op for op in allowed if op.name not in traits.DATASET]:
            notes.append(_advice(allowed))
        raise error_at(next(iter(found)).location, f"cannot run {plural(len(found), 'op')}", *notes)
