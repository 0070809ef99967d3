from tfbridge.dialects import tf
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.forwarding import GRADIENT_MARK
from tfbridge.dialects.tf.names import GRADIENT
from tfbridge.ir import UNIT, Builder, Operation, SymbolRef, Value, function_pass

OVERRIDE = "_gradient_op_type"
# Under such names TensorFlow registers the ordinary gradient of a function.
_ORDINARY = ("PartitionedCall", "StatefulPartitionedCall")


@function_pass("tfbridge-mark-gradients")
def mark_gradients(function: Operation) -> None:
    """Pins the ops that change a gradient but no value, so that inlining and folding keep them.

    Each floating-point result of an op with a custom gradient goes through an IdentityN of its own.
    """
    for op in function.walk():
        if name := _custom_gradient(op):
            for result in filter(_has_gradient, op.results):
                _mark_custom(op, result, name)
        if op.name in traits.STOPS_GRADIENT and _has_gradient(op.result):
            op.attributes[GRADIENT_MARK] = UNIT
        elif op.name in (*traits.STOPS_GRADIENT, "tf.IdentityN"):
            _bypass(op)


def _custom_gradient(op: Operation) -> str | None:
    """Its name: an override on the op, or else what a TensorFlow 1 `Defun` gave its callee."""
    name = op.attributes.get(OVERRIDE)
    if isinstance(name, str) and not name.startswith(_ORDINARY):
        return name
    callee = calls.callee(op)
    gradient = callee.attributes.get(GRADIENT) if callee else None
    return gradient.name if isinstance(gradient, SymbolRef) else gradient


def _has_gradient(value: Value) -> bool:
    return any(kind in value.type.dtype.name for kind in ("float", "complex"))


def _mark_custom(op: Operation, result: Value, name: str) -> None:
    uses, marks = list(result.uses), {OVERRIDE: name, GRADIENT_MARK: UNIT}
    mark = Builder.after(op).create("tf.IdentityN", [result], [result.type], marks)
    for user, number in uses:
        user.set_operand(number, mark.result)


def _bypass(op: Operation) -> None:
    if not any(map(tf.is_reference, op.operand_types)):
        op.replace(op.operands)
