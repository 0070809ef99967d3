"""What is known of the arguments of functions that datasets, reductions and hosts run."""

from collections.abc import Iterator, Sequence

from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import calls, traits
from tfbridge.dialects.tf.forwarding import origin_in
from tfbridge.ir import Builder, Operation, TensorType, Type, Value

HOST_COMPUTE = "tf.XlaHostCompute"
ATTACHING_OPS = (*traits.APPLIES_SCALAR_FUNCTION, *traits.APPLIES_ELEMENT_FUNCTION, HOST_COMPUTE)


def argument_types(op: Operation, function: Operation) -> list[Type]:
    """What one of `ATTACHING_OPS` gives to one of its functions."""
    declared = list(func.function_type(function).inputs)
    if op.name in traits.APPLIES_SCALAR_FUNCTION:
        return [type.with_shape(()) for type in declared]
    if op.name == HOST_COMPUTE:
        return op.operand_types if len(op.operands) == len(declared) else declared
    captured = [value.type for value in tf.named_operands(op)["other_arguments"]]
    known = [*_element_types(op), *captured]
    leading = len(declared) - len(known)
    return declared[:leading] + known if leading >= 0 else declared


def _element_types(consumer: Operation) -> list[Type]:
    producer = origin_in(consumer.block, consumer.operands[0]).op
    attributes = producer.attributes if producer else {}
    shapes, elements = attributes.get("output_shapes", ()), attributes.get("output_types", ())
    if len(shapes) != len(elements) or not all(isinstance(each, tf.ShapeAttr) for each in shapes):
        return []
    return [TensorType(each.shape, element) for each, element in zip(shapes, elements, strict=True)]


def received_values(op: Operation) -> Iterator[tuple[Value, Value]]:
    """Each operand of a host computation, with the value that its function receives for it."""
    for function in calls.called_functions(op):
        for receiver in function.walk("tf._XlaRecvAtHost"):
            if len(receiver.results) == len(op.operands):
                yield from zip(op.operands, receiver.results, strict=True)


def send_constants_to_host(op: Operation) -> None:
    """Copies a host computation's constant operands into its function."""
    pairs: Sequence[tuple[Value, Value]] = list(received_values(op))
    for sent, received in reversed(pairs):
        constant = sent.defined_by("tf.Const")
        if constant and received.use_count and sent.type is received.type:
            received.replace_uses(Builder.at_start(received.block).clone(constant).result)
