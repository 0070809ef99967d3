"""Running one op's kernel."""

import jax
import jax.numpy as jnp
import numpy as np

from tfbridge import ir
from tfbridge.dialects import tf
from tfbridge.dialects.tf.types import element_of, type_of
from tfbridge.kernels.interpreter import call_kernel
from tfbridge.kernels.jax_registry import collecting_checks, find_kernel
from tfbridge.kernels.tracing import kernel_faults, kernel_settings


def as_attribute(kind, value):
    """From the plain form that kernels get."""
    if kind.startswith("list("):
        return tuple(as_attribute(kind[5:-1], item) for item in value)
    if kind == "type" and not isinstance(value, ir.Type):
        return element_of(value)
    if kind == "shape":
        return tf.ShapeAttr(None if value is None else tuple(value))
    if kind == "string" and isinstance(value, bytes):
        return ir.from_bytes(value)
    return ir.DenseElements(value) if kind == "tensor" else value


def op_for(name, inputs, attributes):
    """The op, and one array for each of its operands."""
    block = ir.Block()
    arrays = []

    def argument(array):
        arrays.append(np.asarray(array))
        return block.add_argument(type_of(arrays[-1]))

    definition = tf.op_def(name)
    operands = [
        list(map(argument, entry)) if declared.is_list else argument(entry)
        for declared, entry in zip(definition.inputs, inputs, strict=True)
    ]
    attributes = {k: as_attribute(definition.attrs[k].kind, v) for k, v in attributes.items()}
    op = tf.build_op(ir.Builder.at_end(block), name, *operands, **attributes)
    return op, arrays


def run_op(name, /, *inputs, **attributes):
    """The op's result, or a tuple of them, for NumPy inputs (a list for each list of operands).

    A function attribute is a Python callable that returns a list. Raises `tfbridge.Error` for an
    invalid op or a failed check.
    """
    op, arrays = op_for(name, inputs, attributes)
    kernel = find_kernel(op.name)
    constant = kernel.constant_operands(op)
    messages = []

    def function(*given):
        staged = [arrays[n] if n in constant else each for n, each in enumerate(given)]
        with collecting_checks() as checks:
            results = call_kernel(op, kernel, staged)
        messages.extend(check.message for check in checks)
        return results, [jnp.broadcast_arrays(check.holds, check.detail) for check in checks]

    try:
        with kernel_settings(), kernel_faults():
            results, outcomes = jax.jit(function)(*arrays)
    except tf.Invalid as fault:
        raise op.error(str(fault)) from None
    for message, (holds, detail) in zip(messages, jax.device_get(outcomes), strict=True):
        if not holds.all():
            raise op.error(message.replace("{}", str(detail[~holds].min())))
    results = tuple(map(np.asarray, results))
    return results[0] if len(results) == 1 else results
