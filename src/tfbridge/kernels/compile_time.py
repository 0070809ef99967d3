"""Shapes and values from JAX kernels, for the ops that have no shape rule or NumPy kernel.

JAX loads at the first call.
"""

from collections.abc import Sequence

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.evaluation import can_evaluate
from tfbridge.dialects.tf.inference import Known
from tfbridge.ir import Array, Operation, Type
from tfbridge.kernels.compiled_kernel import CompiledKernel
from tfbridge.kernels.jax_registry import find_kernel


def types_from_kernel(op: Operation, known: Known) -> list[Type] | None:
    """The result types that tracing gives, once the operands have static shapes."""
    if not all(type.is_static and type.dtype != object for type in op.operand_types):
        return None
    if op.spec.dialect != "tf" or not (kernel := find_kernel(op.name)):
        return None
    from tfbridge.kernels.tracing import trace

    constants = {}
    for number in kernel.constant_operands(op):
        if (array := known.value(op.operands[number])) is None:
            return None
        constants[number] = array
    traced = trace(op, kernel, op.operand_types, constants).result_types
    return [old.with_shape(new.shape) for old, new in zip(op.result_types, traced, strict=True)]


def evaluate_by_kernel(op: Operation, operands: Sequence[Array]) -> list[Array] | None:
    """None if the op would fail, has no kernel, or is left to NumPy. It is slow: XLA compiles."""
    kernel = None if can_evaluate(op) else find_kernel(op.name)
    try:
        return CompiledKernel(op, kernel)(*operands) if kernel else None
    except Invalid:
        return None
