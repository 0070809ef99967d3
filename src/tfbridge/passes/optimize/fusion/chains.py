"""Finding ops that may become one."""

from tfbridge.dialects import tf
from tfbridge.dialects.tf.devices import device_of
from tfbridge.ir import Operation, Value


def sole_user(value: Value, *names: str) -> Operation | None:
    """Its only user, if that has one of these names, is in its block and is not placed apart."""
    user = value.only_user(*names)
    if user is None or value.op is None or user.parent is not value.op.parent:
        return None
    return user if len({device_of(user), device_of(value.op)} - {""}) < 2 else None


def accepts(name: str, attribute: str, value: object) -> bool:
    """Whether the op of this name allows the value for one of its attributes."""
    definition = tf.op_def(name)
    assert definition is not None
    return value in (definition.attrs[attribute].allowed or ())
