"""The first step of specialization, which takes in what is known of a call."""

from tfbridge.analysis.weights import WEIGHT
from tfbridge.dialects import func, tf
from tfbridge.dialects.tf.names import ALIASING_OUTPUT
from tfbridge.dialects.tf.variables import RESOURCE_NAME
from tfbridge.errors import Error, plural
from tfbridge.ir import Builder, DenseElements, Operation, TensorType, module_pass
from tfbridge.ir.text.parser import Parser

ORIGIN = "tfbridge.argument"
"""On an argument: its position when it was bound, which later passes may change."""


@module_pass("tfbridge-bind-arguments")
def bind_arguments(module: Operation, *, to: str = "", inputs: int = 0) -> None:
    """Gives each argument of `@main` a shape, or a constant value, and marks its weights.

    `to` has a type or a value for each, as in `to='tensor<2x3xf32>, dense<4> : tensor<i32>'`.
    A weight is a variable that is only read, and is not among the first `inputs` arguments.
    """
    main, values = func.main_of(module), _parse(to)
    if len(values) != len(arguments := main.body.arguments):
        raise main.error(f"takes {plural(len(arguments), 'argument')}, but gets {len(values)}")
    marks, b = [], Builder.at_start(main.body)
    for argument, value, given in zip(
        arguments, values, func.argument_attributes(main), strict=True
    ):
        type = value if isinstance(value, TensorType) else value.type
        argument.type = argument.type.with_shape(type.shape)
        if isinstance(value, DenseElements):
            argument.replace_uses(tf.constant(b, value.array, argument.type.element))
        marks.append({**given, ORIGIN: argument.index})
        if argument.index >= inputs and RESOURCE_NAME in given and ALIASING_OUTPUT not in given:
            marks[-1][WEIGHT] = given[RESOURCE_NAME]
    func.set_argument_attributes(main, marks)
    func.refresh_type(main)


def _parse(text: str) -> list[TensorType | DenseElements]:
    parser = Parser(text, "the option 'to'")
    values = parser.separated(parser.attribute) if text else []
    if not parser.at_end or not all(isinstance(v, (TensorType, DenseElements)) for v in values):
        raise Error("the option 'to' takes tensor types and dense values, with commas between")
    return values
