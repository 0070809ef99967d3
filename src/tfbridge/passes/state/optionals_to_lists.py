"""Lowering of optionals to a container that can be compiled."""

from tfbridge.dialects import tf
from tfbridge.dialects.tf import lists
from tfbridge.ir import Builder, Operation, function_pass
from tfbridge.passes.state.containers.list_variables import list_type, shape_operand
from tfbridge.passes.state.variables.terms import Term

_FROM_VALUE, _GET_VALUE = "tf.OptionalFromValue", "tf.OptionalGetValue"


@function_pass("tfbridge-optionals-to-lists")
def optionals_to_lists(function: Operation) -> None:
    """Spells optionals, which carry values from a conditional to its gradient, as tensor lists.

    A function with an optional of several components is left as it is.
    """
    ops = list(function.walk(_FROM_VALUE, _GET_VALUE, "tf.OptionalNone", "tf.OptionalHasValue"))
    if any(len(op.operands) > 1 or len(op.results) > 1 for op in ops):
        return
    for op in ops:
        b, type = Builder.before(op), op.result.type
        if op.name == _FROM_VALUE:
            held = list_type(op.operands[0].type.element)
            empty = b.value(lists.EMPTY, [shape_operand(b), tf.constant(b, 1)], held)
            value = b.value(lists.PUSH, [empty, *op.operands], held)
        elif op.name == _GET_VALUE:
            value = b.value(lists.GET, [*op.operands, tf.constant(b, 0), shape_operand(b)], type)
        elif op.operands:
            value = (Term(b, tf.build(b, "TensorListLength", *op.operands)) > 0).value
        else:
            value = b.value(lists.PLACEHOLDER, (), type, shape=tf.ShapeAttr(()))
        op.replace([value])
