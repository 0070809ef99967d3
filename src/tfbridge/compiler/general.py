"""Compiling for the general tier: once for a function, whatever the shapes, and with no JAX."""

from collections.abc import Sequence
from typing import NamedTuple

from tfbridge.analysis.weights import CONSTANT, DERIVED, WEIGHT
from tfbridge.compiler.annotations import is_for_tpus
from tfbridge.compiler.plans import Argument
from tfbridge.compiler.progress import announce
from tfbridge.compiler.running import run_passes
from tfbridge.dialects import func, tf, tf_executor
from tfbridge.executor import can_execute
from tfbridge.ir import Array, Operation
from tfbridge.legalize.passes.lift_constants import lifted_constants
from tfbridge.passes.specialize.lift_weights import escaped


class Tuned(NamedTuple):
    """A module whose `@main` takes the inputs and then `arguments`. It may have a `@prepare`."""

    module: Operation
    arguments: list[Argument]
    constants: dict[str, Array]
    variables: list[str]
    """Those that have become weights, and so must keep their shapes."""


def tune_for_executor(module: Operation, unsettled: Sequence[str], vector_bits: int) -> Tuned | str:
    """From an imported module, which it takes over. Text says why only XLA could run it."""
    announce("running graph passes")
    main = func.main_of(module)
    inputs = len(main.body.arguments)
    if obstacle := executor_obstacle(module):
        return obstacle
    variables = []
    if can_be_tuned(module):
        names = ",".join(map(escaped, unsettled))
        run_passes(module, f"tfbridge-simplify-general{{unsettled={names}}}")
        weights = (each[WEIGHT] for each in func.argument_attributes(main)[inputs:])
        variables = [name for name in weights if not name.startswith(CONSTANT)]
        tuning = [
            f"tfbridge-tune-general{{vector-bits={vector_bits}}}",
            f"tfbridge-erase-unused-arguments{{keep={inputs}}}",
        ]
        run_passes(module, ", ".join(tuning))
    arguments = [
        Argument("derived", each[DERIVED]) if DERIVED in each else Argument("weight", each[WEIGHT])
        for each in func.argument_attributes(main)[inputs:]
    ]
    constants = lifted_constants(module)
    run_passes(module, "tfbridge-strip-marks")
    return Tuned(module, arguments, constants, variables)


def can_be_tuned(module: Operation) -> bool:
    """Folding would take constants out of the frames of TF1 loops, and move reads across writes."""
    has_references = any(tf.is_reference(each) for op in module.walk() for each in op.result_types)
    return not has_references and not any(module.walk(tf_executor.GRAPH))


def executor_obstacle(module: Operation) -> str:
    """Structures an imported module, and says why the executor cannot run it; else empty."""
    if is_for_tpus(module):
        return "the function is written for several devices"
    run_passes(module, "tfbridge-structure")
    for op in (op for function in func.functions(module) for op in function.walk()):
        if not can_execute(op):
            return f"'{op.name}' has no kernel"
    return ""
