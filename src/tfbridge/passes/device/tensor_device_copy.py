"""Copy elimination that keeps the copies between devices."""

from tfbridge.dialects import func
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.names import DEVICE
from tfbridge.dialects.tf.replacing import can_replace
from tfbridge.ir import Attribute, Operation, Value, function_pass


@function_pass("tf-tensor-device-copy")
def tensor_device_copy(function: Operation) -> None:
    """Drops each Identity and IdentityN that does not copy from one device to another."""
    pairs = zip(function.body.arguments, func.argument_attributes(function), strict=True)
    arguments: dict[Value, Attribute] = {x: each.get(DEVICE) for x, each in pairs}
    for op in function.walk(*traits.PLAIN_IDENTITY):
        ends = zip(op.operands, op.results, strict=True)
        if all(_can_stand_for(x, y) and not _is_copied(x, op, arguments) for x, y in ends):
            op.replace(list(op.operands))


def _can_stand_for(x: Value, y: Value) -> bool:
    """Not so for a reference, which the op reads, or for a type that the users of `y` refuse."""
    return x.type.element is y.type.element and can_replace(y, x)


def _is_copied(x: Value, op: Operation, arguments: dict[Value, Attribute]) -> bool:
    """`arguments` has the device of each of the function's arguments, or None."""
    target = op.attributes.get("device")
    if (isinstance(target, str) and "TPU" in target) or x.defined_by(*traits.TPU_EXECUTE):
        return False  # Transfers to and from a TPU have ops of their own.
    if x.op is not None:
        source = x.op.attributes.get("device")
    elif x in arguments:
        source = arguments[x]
    else:
        return True  # An argument of a region may come from anywhere.
    return source is not None and source != target
