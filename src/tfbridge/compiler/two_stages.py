"""Two programs for a function in which a loop's result decides a shape.

The first computes just those results. The second is specialised on them, as on a fed shape.
"""

from __future__ import annotations

from tfbridge.analysis.constant_arguments import constant_values
from tfbridge.compiler.driver import Flattened
from tfbridge.compiler.plans import Argument, Interface
from tfbridge.dialects import func
from tfbridge.ir import Operation, Value, erase_dead_ops
from tfbridge.legalize.services import constant_operands


def deciding_results(main: Operation) -> list[Value]:
    needed = constant_values(main, constant_operands)
    loops = (op for op in main.body if op.name == "tf.WhileRegion")
    return [result for loop in loops for result in loop.results if result in needed]


def first_stage(whole: Flattened) -> Flattened:
    """It changes no variable, so the second program sees the state that it saw."""
    module = whole.module.clone()
    main = func.main_of(module)
    main.body.terminator.set_operands(deciding_results(main))
    func.set_argument_attributes(main, ())
    func.set_result_attributes(main, ())
    func.refresh_type(main)
    erase_dead_ops(main)
    arguments = [
        each._replace(kind="weight") if each.kind == "state" else each
        for each in whole.interface.arguments
    ]
    return Flattened(module, Interface(arguments, []))


def second_stage(whole: Flattened) -> Flattened:
    module, arguments = whole.module.clone(), list(whole.interface.arguments)
    main = func.main_of(module)
    inputs = sum(each.kind == "input" for each in arguments)
    for position, result in enumerate(deciding_results(main), inputs):
        result.replace_uses(func.add_argument(main, result.type))
        arguments.append(Argument("input", str(position), is_static=True))
    return Flattened(module, Interface(arguments, whole.interface.updates))
