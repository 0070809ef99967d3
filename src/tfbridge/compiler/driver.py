"""The two halves of compilation: once for a function, then once for each set of shapes.

Each is a pipeline. This module chooses its options and reads its result, and changes no IR itself.
"""

from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple

from tfbridge.analysis.constant_arguments import constant_arguments
from tfbridge.analysis.weights import DERIVED, WEIGHT
from tfbridge.compiler.annotations import bridged, is_for_devices
from tfbridge.compiler.options import Options
from tfbridge.compiler.plans import INITIALIZED, Argument, Interface, Plan
from tfbridge.compiler.progress import announce
from tfbridge.compiler.running import run_passes
from tfbridge.dialects import func
from tfbridge.dialects.tf.names import ALIASING_OUTPUT
from tfbridge.dialects.tf.variables import RESOURCE_NAME
from tfbridge.dialects.tfbridge import INTERRUPT
from tfbridge.gc_pause import paused_gc
from tfbridge.ir import Array, Attribute, DenseElements, Operation, TensorType, spell_attribute
from tfbridge.legalize.devices.mesh import mesh_of
from tfbridge.legalize.passes.checks_to_status import CHECKS
from tfbridge.legalize.passes.lift_constants import lifted_constants
from tfbridge.legalize.services import constant_operands
from tfbridge.partition.refusals import refuse_unfed
from tfbridge.passes.specialize.bind_arguments import ORIGIN
from tfbridge.passes.specialize.serialize_preparation import PREPARATION


class Flattened(NamedTuple):
    """A module that is one function of plain ops, for any shapes, with its interface."""

    module: Operation
    interface: Interface


class Specialized(NamedTuple):
    """A module that is lowered for exact shapes, with what a call of it needs."""

    module: Operation
    """StableHLO, unless it was not to be lowered."""
    plan: Plan
    constants: dict[str, Array]


def flatten(module: Operation, keep_gradient_marks: bool = False) -> Flattened:
    """From an imported module, which it takes over."""
    announce("running graph passes")
    main = func.main_of(module)
    inputs, outputs = len(main.body.arguments), len(func.function_type(main).results)
    pipeline = f"tfbridge-flatten{{keep-gradient-marks={keep_gradient_marks}}}"
    run_passes(module, bridged(module, pipeline))
    refuse_unfed(main)
    static = constant_arguments(main, constant_operands)
    # A test for a value guards the reads of a variable that has none, and so no shape either.
    names = (each.get(RESOURCE_NAME, "") for each in func.argument_attributes(main))
    static |= {number for number, name in enumerate(names) if name.startswith(INITIALIZED)}
    arguments = [Argument("input", str(number), number in static) for number in range(inputs)]
    updates = {n: each.get(RESOURCE_NAME) for n, each in enumerate(func.result_attributes(main))}
    for number, each in enumerate(func.argument_attributes(main)[inputs:], inputs):
        name, is_written = each[RESOURCE_NAME], ALIASING_OUTPUT in each
        arguments.append(Argument("state" if is_written else "weight", name, number in static))
        updates[each.get(ALIASING_OUTPUT, -1)] = name
    written = [
        str(updates[number]) for number in range(outputs, len(main.body.terminator.operands))
    ]
    return Flattened(module, Interface(arguments, written))


def specialize(
    flattened: Flattened,
    values: Sequence[TensorType | DenseElements],
    options: Options,
    tune_for: str,
    for_export: bool = False,
    lower: bool = True,
    vector_bits: int = 0,
    interruptible: bool = False,
) -> Specialized:
    """`values` has a type for each argument, or the contents of a static one.

    With `vector_bits`, a program for one device may call the microkernel for such vectors.
    An export keeps its checks as ops, and does not count on our options for XLA.
    """
    announce("inferring shapes and lowering to StableHLO")
    for_devices = lower and is_for_devices(func.main_of(flattened.module))
    lowering = f"prefer-tf2xla={options.prefer_tf2xla} keep-checks={options.checks}"
    module = with_static_shapes(
        flattened,
        values,
        options.device,
        "tfbridge-check-limits",
        "tfbridge-lift-constants",
        f"tfbridge-tune{{platform={tune_for} vector-bits={0 if for_devices else vector_bits}}}",
        "tfbridge-serialize-preparation",
        *(["tfbridge-keep-nans"] if for_export else []),
        *(["tfbridge-shardings-to-shardy"] if for_devices else []),
        *(["symbol-dce", f"tfbridge-lower{{{lowering}}}"] if lower else []),
        *(["tfbridge-align-replicas"] if for_devices else []),
        *([] if for_export else ["tfbridge-checks-to-status"]),
        "tfbridge-erase-unused-arguments",
        *(["tfbridge-poll-interrupts"] if interruptible and not for_devices else []),
        *(["tfbridge-assign-devices"] if for_devices else []),
    )
    main, constants = func.main_of(module), lifted_constants(module)
    reported = (each[CHECKS] for each in func.result_attributes(main) if CHECKS in each)
    plan = Plan(
        [_argument(each, flattened.interface) for each in func.argument_attributes(main)],
        next(reported, ()),
        module.attributes.get(PREPARATION, ""),
        mesh_of(main) if for_devices else (),
    )
    run_passes(module, "tfbridge-strip-marks")
    return Specialized(module, plan, constants)


def with_static_shapes(
    flattened: Flattened, values: Sequence[TensorType | DenseElements], platform: str, *then: str
) -> Operation:
    """A copy of the module whose arguments are bound to `values`, after the passes in `then`."""
    # A quote can stand only in a string, where it may be escaped.
    spelled = ", ".join(map(spell_attribute, values)).replace("'", r"\27")
    inputs = len(list(takewhile(lambda each: each.kind == "input", flattened.interface.arguments)))
    binding = f"tfbridge-bind-arguments{{inputs={inputs} to='{spelled}'}}"
    is_open = any(isinstance(each, TensorType) and not each.is_static for each in values)
    specializing = f"tfbridge-specialize{{platform={platform}{' open-sizes' * is_open}}}"
    with paused_gc():
        module = flattened.module.clone()
        run_passes(module, ", ".join([binding, specializing, *then]))
    return module


def _argument(marks: Mapping[str, Attribute], interface: Interface) -> Argument:
    if INTERRUPT in marks:
        return Argument("interrupt", "")
    if ORIGIN in marks:
        return interface.arguments[int(marks[ORIGIN])]
    if DERIVED in marks:
        return Argument("derived", marks[DERIVED])
    return Argument("weight", marks[WEIGHT])
