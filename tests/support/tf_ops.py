"""Single `tf` ops, for tests of verifiers, shape rules and folding."""

import numpy as np

from tfbridge import ir
from tfbridge.dialects import tf
from tfbridge.dialects.tf.evaluation import evaluate_with_numpy


def function_of(name, operands, results, attributes=""):
    """The text of a function that holds one op. Types are what goes inside `tensor<>`."""
    inputs, outputs = ([f"tensor<{each}>" for each in side.split()] for side in (operands, results))
    names = [f"%a{number}" for number in range(len(inputs))]
    parameters = ", ".join(map(": ".join, zip(names, inputs, strict=True)))
    signature = f"({', '.join(inputs)}) -> ({', '.join(outputs)})"
    return f"""func.func @f({parameters}) {{
      %r:{len(outputs)} = "tf.{name}"({", ".join(names)}) {{{attributes}}} : {signature}
      return
    }}"""


def built(name, *operands, **attributes):
    """Arrays become constants, shapes become f32 arguments, and lists stay lists."""
    block = ir.Block()
    b = ir.Builder.at_end(block)

    def value(operand):
        if isinstance(operand, list):
            return [value(each) for each in operand]
        if isinstance(operand, (np.ndarray, np.generic)):
            return tf.constant(b, operand)
        return block.add_argument(ir.TensorType(operand, ir.f32))

    return tf.build_op(b, name, *map(value, operands), **attributes)


def evaluated(name, *operands, **attributes):
    """The one result that NumPy gives, or None."""
    op = built(name, *operands, **attributes)
    results = evaluate_with_numpy(op, [tf.constant_array(each) for each in op.operands])
    return None if results is None else results[0]
