"""Keeping what decides a gradient through the passes that only keep values."""

from collections.abc import Sequence

from tfbridge.dialects import tf
from tfbridge.dialects.tf import calls, traits, variables
from tfbridge.dialects.tf.custom_gradients import UNUSED, CustomGradient
from tfbridge.dialects.tf.forwarding import GRADIENT_MARK
from tfbridge.dialects.tf.names import (
    GRADIENT,
    GRADIENT_CAPTURES,
    GRADIENT_FUNCTION,
    GRADIENT_OVERRIDE,
    GRADIENT_TARGETS,
)
from tfbridge.dialects.tf.types import without_ref
from tfbridge.ir import UNIT, Builder, Operation, SymbolRef, Value, function_pass

# Under such names TensorFlow registers the ordinary gradient of a function.
_ORDINARY = ("PartitionedCall", "StatefulPartitionedCall")
# Canonicalization would make the others ops of equal values and another gradient.
_PINNED = traits.STOPS_GRADIENT | traits.family(
    "Maximum Minimum MatrixSetDiagV2 QuantizeAndDequantizeV2"
)


@function_pass("tfbridge-mark-gradients")
def mark_gradients(function: Operation) -> None:
    """Pins the ops that change a gradient but no value, so that inlining and folding keep them.

    The results of an op with a custom gradient go through an IdentityN that also takes all that
    the gradient needs. Ops such as `Maximum` are kept from becoming others, such as `Relu`, that
    differ in their gradient alone.
    """
    for op in function.walk():
        if any(map(tf.has_gradient, op.result_types)):
            _mark_custom_gradient(op)
        if op.name in _PINNED and tf.has_gradient(op.result.type):
            op.attributes[GRADIENT_MARK] = UNIT
        is_identity = op.name in (*traits.STOPS_GRADIENT, "tf.IdentityN")
        reads_variable = any(map(tf.is_reference, op.operand_types))
        if is_identity and GRADIENT_MARK not in op.attributes and not reads_variable:
            op.replace(op.operands)


def _mark_custom_gradient(op: Operation) -> None:
    override = op.attributes.get(GRADIENT_OVERRIDE)
    callee = calls.callee(op)
    if isinstance(override, str) and not override.startswith(_ORDINARY):
        if f"tf.{override}" != op.name:
            _mark_override(op, override)
    elif callee and (gradient := callee.attributes.get(GRADIENT)):
        # That of a TensorFlow 1 `Defun` takes the inputs, and then the gradients of the results.
        name = gradient.name if isinstance(gradient, SymbolRef) else gradient
        marker = _Marker(op, op.results)
        inputs = list(map(marker.take, op.operands))
        marker.finish(name, name, [*inputs, *marker.cotangents], inputs)


def _mark_override(op: Operation, name: str) -> None:
    count = len(op.operands) - op.attributes.get(GRADIENT_CAPTURES, 0)
    inputs, captures = op.operands[:count], op.operands[count:]
    marker = _Marker(op, op.results[: len(op.results) - len(captures)])
    chosen = op.attributes.get(GRADIENT_TARGETS, range(count))
    if not set(chosen) <= set(range(count)):
        raise op.error(f"has the custom gradient '{name}', which gives more gradients than inputs")
    # A registered gradient was traced with an argument for each input, whatever the results are.
    cotangents = [*marker.cotangents, *[UNUSED] * count][:count]
    arguments = [*cotangents, *map(marker.take, captures)]
    targets = [marker.take(inputs[number]) for number in chosen]
    marker.finish(name, op.attributes.get(GRADIENT_FUNCTION, ""), arguments, targets)


class _Marker:
    """Gathers the operands of the IdentityN that stands for a custom gradient."""

    def __init__(self, op: Operation, results: Sequence[Value]) -> None:
        self._op = op
        self._outputs = [each for each in results if tf.has_gradient(each.type)]
        self._others: list[Value] = []
        self._lacks_operand = False
        numbers = {each: number for number, each in enumerate(self._outputs)}
        self.cotangents = [numbers.get(each, UNUSED) for each in results]

    def take(self, value: Value) -> int:
        """Its number among the operands. A variable is taken by its value."""
        if tf.is_resource(value.type) and tf.subtype(value.type) is not None:
            value = variables.read(Builder.before(self._op), value)
        if value.type.dtype == object:
            self._lacks_operand = True
            return UNUSED
        self._others.append(value)
        return len(self._outputs) + len(self._others) - 1

    def finish(self, name: str, function: str, arguments: list[int], targets: list[int]) -> None:
        function = "" if self._lacks_operand else function
        gradient = CustomGradient(name, function, len(self._outputs), arguments, targets)
        operands = self._outputs + self._others
        types = [without_ref(each.type) for each in operands]
        mark = Builder.after(self._op).create("tf.IdentityN", operands, types, gradient.attributes)
        for output, result in zip(self._outputs, mark.results, strict=False):
            output.replace_uses(result, lambda user: user is not mark)
