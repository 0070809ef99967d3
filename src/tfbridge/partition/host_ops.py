"""Which ops XLA cannot compile whatever their shapes, and why."""

from collections import defaultdict
from collections.abc import Iterable

from tfbridge.dialects import tf, tf_executor
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.types import HandleType, is_reference, without_ref
from tfbridge.dialects.tf.variables import ASSIGN, HANDLE, READ, is_handle, is_string
from tfbridge.errors import first_few
from tfbridge.ir import Operation, Type
from tfbridge.kernels.runners import runs_in_numpy
from tfbridge.kernels.user_registry import user_host_kernel
from tfbridge.legalize.services import can_lower

HOST_REASON = "tfbridge.host"
"""On an op that partitioning has left on the host: why. The text continues the op's name."""

NO_LOWERING = "has no lowering to XLA"
ASSERT = "tf.Assert"


def is_container_op(op: Operation) -> bool:
    return op.name in traits.CONTAINER


def xla_obstacle(op: Operation) -> str | None:
    """Why XLA cannot compile a `tf` op, once calls are inlined and variables lifted.

    This is the one answer, for outside compilation and for the partition.
    """
    if user_host_kernel(op.name):
        return "has a host kernel of your own"
    values = (*op.operands, *op.results)
    if op.name == ASSERT:
        values = tuple(each for each in values if tf.constant_array(each) is None)
    if any(_holds_strings(each.type) for each in values):
        return "works on strings"
    if any(is_reference(each.type) for each in values):
        return "works on a reference"
    if op.name == "tf.NonMaxSuppressionV4" and not op.attributes.get("pad_to_max_output_size"):
        return "has a result whose size depends on the data"
    is_structure = op.spec.terminator or op.name in (HANDLE, READ, ASSIGN) or is_container_op(op)
    return None if is_structure or can_lower(op.name) else NO_LOWERING


def _holds_strings(type: Type) -> bool:
    element = without_ref(type.element)
    if isinstance(element, HandleType):
        return any(map(_holds_strings, element.subtypes))
    return element is tf.string


def host_reason(op: Operation) -> str | None:
    """Of the op as it stands, and not of those inside it."""
    if op.spec.terminator or op.spec.constant:
        return None
    if op.spec.dialect == "tf_executor":
        return "is dataflow that has no structured form"
    if op.name in calls.CALLS:
        return "calls a function that cannot be inlined"
    if op.spec.dialect != "tf":
        return None
    if (reason := xla_obstacle(op)) or op.name not in (READ, ASSIGN):
        return reason
    is_plain = op.operands[0].defined_by(HANDLE) and not is_handle((*op.operands, *op.results)[-1])
    return None if is_plain else "uses a variable that is not known at compile time"


def is_final(op: Operation, reason: str) -> bool:
    """Passes may yet rewrite an op that only lacks a lowering, and that the host lacks too."""
    return reason != NO_LOWERING or runs_in_numpy(op)


def host_ops(function: Operation) -> dict[Operation, str]:
    """With their reasons. The wording of an assertion does not count: XLA does without it."""
    found: dict[Operation, str] = {}
    wording: set[Operation] = set()
    for op in reversed(list(function.walk())):
        gives_text = op.spec.pure and op.is_used and all(map(is_string, op.results))
        if gives_text and all(user.name == ASSERT or user in wording for user in op.users):
            wording.add(op)
        elif op.name not in (ASSERT, tf_executor.ISLAND) and (reason := host_reason(op)):
            found[op] = reason
    return dict(reversed(found.items()))


def describe_ops(reasons: Iterable[tuple[Operation, str]]) -> list[str]:
    """A line for each op type and reason, with the first few nodes."""
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for op, reason in reasons:
        groups[op.name, reason].append(op.location.describe() or "?")
    return [
        f"{name} ({len(nodes)}) {reason}: {first_few(nodes)}"
        for (name, reason), nodes in groups.items()
    ]
