"""Building reads and writes of variables, and the checks that go with them."""

from tfbridge.dialects import tf
from tfbridge.dialects.tf.names import ANONYMOUS
from tfbridge.dialects.tfbridge import ASSUMPTION
from tfbridge.ir import Builder, Operation, TensorType, Type, Value, to_bytes

READ, ASSIGN = "tf.ReadVariableOp", "tf.AssignVariableOp"
HANDLE, LOCAL, IS_INITIALIZED = "tf.VarHandleOp", "tf.MlirLocalVarOp", "tf.VarIsInitializedOp"
SHARED_COUNTER = "tfbridge/random"
"""The variable that unseeded ops draw from. The runtime starts it from entropy, and each
`tfbridge/random/...` at zero."""
RESOURCE_NAME = "tf.resource_name"


def handle_type(held: Type) -> Type:
    return TensorType((), tf.ResourceType((held,)))


def held_by(handle: Value) -> Type:
    """For a handle that is known to say what it holds."""
    held = tf.subtype(handle.type)
    assert held is not None
    return held


def named_variable(b: Builder, name: str, held: Type) -> Value:
    return b.value(HANDLE, (), handle_type(held), container="", shared_name=name)


def qualified_name(container: str, shared_name: str) -> str:
    """One name for a resource, which in the default container is its shared name."""
    return shared_name if container in ("", "localhost") else f"{container}::{shared_name}"


def fold_containers(scope: Operation) -> None:
    """Moves each resource to the default container, under a name that tells its own."""
    for op in scope.walk():
        container, name = op.attributes.get("container"), op.attributes.get("shared_name")
        if container and name and name != ANONYMOUS:
            op.attributes |= {"container": "", "shared_name": qualified_name(container, name)}


def local_variable(b: Builder, held: Type) -> Value:
    return b.value(LOCAL, (), handle_type(held))


def read(b: Builder, handle: Value, element: Type | None = None) -> Value:
    """`element` is for a handle that does not say what it holds."""
    held = tf.subtype(handle.type)
    if held is None:
        assert element is not None
        held = TensorType(None, element)
    return b.value(READ, [handle], held)


def assign(b: Builder, handle: Value, value: Value) -> Operation:
    return b.create(ASSIGN, [handle, value])


def shaped_like(b: Builder, value: Value, other: Value) -> Value:
    """`value`, through an op that refuses two shapes that differ, and then folds away."""
    return tf.build(b, "Select", tf.constant(b, True), value, other)


def require(b: Builder, condition: Value, *message: str | Value) -> Operation:
    """Fails the call unless `condition`, a scalar, holds. One integer may be among the words."""
    data = [
        tf.constant(b, to_bytes(part), tf.string) if isinstance(part, str) else part
        for part in message
    ]
    return b.create("tf.Assert", [condition, *data])


def assume(b: Builder, condition: Value, *message: str | Value) -> None:
    """As `require`, for what a rewrite relies on and TensorFlow does not ask for."""
    require(b, condition, *message).attributes[ASSUMPTION] = True


def is_string(value: Value) -> bool:
    return value.type.element is tf.string


def is_handle(value: Value) -> bool:
    return tf.is_resource(value.type) or tf.is_variant(value.type)
