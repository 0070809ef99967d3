"""Copy propagation."""

from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import traits
from tfbridge.ir import Operation, function_pass

_COPIES = (*traits.IDENTITY, "tf.PlaceholderWithDefault")
# An IdentityN is how a custom gradient is attached.
_GRADIENT_MARKS = (*traits.STOPS_GRADIENT, "tf.IdentityN")
_WITHOUT_EFFECT = ("tf.NoOp", "tf.DisableCopyOnRead", "tf.ControlTrigger")


@function_pass("tfbridge-forward-identities")
def forward_identities(function: Operation, *, keep_gradient_marks: bool = False) -> None:
    """Bypasses the ops that only hand values on, which matter to TensorFlow's executor alone."""
    for op in function.walk(*_COPIES, *_WITHOUT_EFFECT):
        if op.name in _WITHOUT_EFFECT:
            op.erase()
        elif not (keep_gradient_marks and op.name in _GRADIENT_MARKS):
            reads_variable = any(map(tf.is_reference, op.operand_types))
            if not reads_variable:
                op.replace(op.operands)
    for op in function.walk("tf.Cast"):  # Inlining leaves these where two types differ in detail.
        if tf.is_resource(op.result.type) or op.result.type.element is op.operands[0].type.element:
            op.replace(op.operands)
    func.refresh_type(function)
