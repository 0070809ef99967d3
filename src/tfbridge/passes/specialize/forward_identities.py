"""Copy propagation."""

from functools import partial

from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import calls, traits
from tfbridge.ir import Operation, Value, function_pass, is_public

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
                _bypass(op)
    for op in function.walk("tf.Cast"):  # Inlining leaves these where two types differ in detail.
        if tf.is_resource(op.result.type) or op.result.type.element is op.operands[0].type.element:
            _bypass(op)
    func.refresh_type(function)


def _bypass(op: Operation) -> None:
    """It stays for the users that need exactly its result's type."""
    for result, operand in zip(op.results, op.operands, strict=True):
        result.replace_uses(
            operand, None if result.type is operand.type else partial(_takes_any_shape, result)
        )
    op.erase_if_unused()


def _takes_any_shape(value: Value, user: Operation) -> bool:
    holder = user.parent_op
    ends_condition = (
        holder is not None and holder.name == calls.WHILE_REGION and user is holder.body.last
    )
    if ends_condition or user.name == calls.IF_REGION:
        return user.operands[0] is not value
    if user.name == func.RETURN and holder is not None:
        return is_public(holder) and len(holder.regions[0].blocks) == 1
    return user.spec.dialect in ("tf", "tf_device")
