"""The adjoints that a batched product takes, for ops that can only transpose."""

from tfbridge.dialects import tf
from tfbridge.ir import Builder, ComplexType, Operation, Value


def conjugated_operands(op: Operation, b: Builder) -> list[Value]:
    """The two operands, of which a complex one is conjugated if the op takes its adjoint."""
    return [
        b.value("tf.Conj", [x], x.type)
        if tf.attribute(op, flag) and isinstance(x.type.element, ComplexType)
        else x
        for x, flag in zip(op.operands, ("adj_x", "adj_y"), strict=True)
    ]
