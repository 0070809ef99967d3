"""Conversion of a frozen graph's weights from constants to arguments."""

import hashlib

import numpy as np

from tfbridge.analysis.weights import CONSTANT, WEIGHT
from tfbridge.dialects import func
from tfbridge.ir import Array, DenseElements, Operation, Value, module_pass
from tfbridge.legalize.services import constant_operands

_CONSTANTS = "tfbridge.constants"
_LARGEST_LITERAL = 1024


@module_pass("tfbridge-lift-constants")
def lift_constants(module: Operation, *, for_xla: bool = True) -> None:
    """Makes the large constants of `@main` weights, so that XLA neither parses nor folds them.

    Each becomes an argument that is named by a digest of its value, and the module's
    `tfbridge.constants` holds the values by name. With `for-xla`, a constant that a lowering must
    know stays where it is; asking the lowerings loads JAX.
    """
    main, values = func.main_of(module), dict(module.attributes.get(_CONSTANTS, {}))
    marks, arguments = list(func.argument_attributes(main)), dict[str, Value]()
    for op in main.walk("tf.Const"):
        value = op.attributes["value"]
        if not isinstance(value, DenseElements) or value.array.dtype == object:
            continue
        if value.array.size <= _LARGEST_LITERAL or value.is_splat:
            continue
        if for_xla and any(number in constant_operands(user) for user, number in op.result.uses):
            continue
        if (name := _name(value)) not in arguments:
            values[name], arguments[name] = value, main.body.add_argument(value.type)
            marks.append({WEIGHT: name})
        op.replace([arguments[name]])
    func.set_argument_attributes(main, marks)
    func.refresh_type(main)
    if values:
        module.attributes[_CONSTANTS] = values


def lifted_constants(module: Operation) -> dict[str, Array]:
    """The values of the weights that `tfbridge-lift-constants` made, by name."""
    values = module.attributes.get(_CONSTANTS, {})
    return {name: np.ascontiguousarray(value.array) for name, value in values.items()}


def _name(value: DenseElements) -> str:
    content = hashlib.sha256(np.ascontiguousarray(value.array).reshape(-1).view(np.uint8).data)
    content.update(value.type.text.encode())
    return CONSTANT + content.hexdigest()[:32]
