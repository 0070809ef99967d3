"""The two halves of compilation: once for a function, then once for each set of shapes."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tfbridge.analysis.constant_arguments import constant_arguments
from tfbridge.analysis.weights import WEIGHT
from tfbridge.compiler.annotations import bridged, is_for_devices
from tfbridge.compiler.options import Options
from tfbridge.compiler.plans import CONSTANT, INITIALIZED, Argument, Interface, Plan
from tfbridge.compiler.progress import announce
from tfbridge.compiler.running import run_passes
from tfbridge.dialects import func, tf
from tfbridge.dialects.stablehlo.custom_calls import (
    check_microkernel_operands,
    refuse_microkernel_calls,
)
from tfbridge.dialects.tf.names import ALIASING_OUTPUT
from tfbridge.dialects.tf.sizes import refuse_huge_tensors
from tfbridge.dialects.tf.variables import RESOURCE_NAME
from tfbridge.dialects.tfbridge import CHECK
from tfbridge.ir import (
    Array,
    Builder,
    DenseElements,
    Operation,
    TensorType,
    erase_dead_ops,
    lookup_symbol,
    to_text,
)
from tfbridge.ir.gc_pause import paused_gc
from tfbridge.kernels.jax_registry import TARGET_PLATFORM
from tfbridge.legalize.devices.mesh import mesh_of
from tfbridge.legalize.passes.checks_to_status import CHECKS
from tfbridge.legalize.services import constant_operands, kernel_services
from tfbridge.partition.refusals import refuse_unfed
from tfbridge.passes.specialize.split_preparation import DERIVED, PREPARE

# A larger constant is a weight: it is passed in, and never goes through text or XLA's folding.
_LARGEST_LITERAL = 1024
_ORIGIN = "tfbridge.argument"


@dataclass
class Flattened:
    module: Operation
    interface: Interface


class Specialized(NamedTuple):
    module: Operation
    """StableHLO, unless it was not to be lowered."""
    plan: Plan
    constants: dict[str, Array]


def flatten(module: Operation, keep_gradient_marks: bool = False) -> Flattened:
    """From an imported module, which it takes over."""
    announce("running graph passes")
    main = func.main_of(module)
    inputs, outputs = len(main.body.arguments), len(func.function_type(main).results)
    run_passes(bridged(module), f"tfbridge-flatten{{keep-gradient-marks={keep_gradient_marks}}}")
    erase_dead_ops(main)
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
    with_status: bool = True,
    lower: bool = True,
    vector_bits: int = 0,
) -> Specialized:
    """`values` has a type for each argument, or the contents of a static one.

    With `vector_bits`, a program for one device may call the microkernel for such vectors.
    """
    with paused_gc(), kernel_services(), TARGET_PLATFORM.provided(options.device):
        announce("inferring shapes")
        module = flattened.module.clone()
        main = func.main_of(module)
        arguments = list(flattened.interface.arguments)
        bind(main, arguments, values)
        run_passes(module, "tfbridge-specialize")
        refuse_huge_tensors(main)
        constants = _lift_constants(main, arguments)
        refuse_microkernel_calls(module)
        for_devices = lower and is_for_devices(main)
        target = f"platform={tune_for} vector-bits={0 if for_devices else vector_bits}"
        run_passes(module, f"tfbridge-tune{{{target}}}")
        preparation = _take_preparation(module)
        announce("lowering to StableHLO")
        if lower:
            _lower(module, options, for_devices)
        checks = _settle_checks(main, with_status)
    func.erase_arguments(main, [each.index for each in main.body.arguments if not each.use_count])
    mesh: Sequence[int] = ()
    if for_devices:
        run_passes(main, "tfbridge-assign-devices")
        mesh = mesh_of(main)
    used = [
        Argument("derived", each[DERIVED]) if DERIVED in each else arguments[each[_ORIGIN]]
        for each in func.argument_attributes(main)
    ]
    _strip_marks(module)
    return Specialized(module, Plan(used, checks, preparation, sorted(constants), mesh), constants)


def _lower(module: Operation, options: Options, for_devices: bool) -> None:
    main = func.main_of(module)
    if for_devices:
        run_passes(main, "tfbridge-shardings-to-shardy")
    choices = f"prefer-tf2xla={options.prefer_tf2xla} keep-checks={options.checks}"
    run_passes(module, f"symbol-dce, tfbridge-lower{{{choices}}}")
    check_microkernel_operands(module)
    if for_devices:
        run_passes(main, "tfbridge-align-replicas")


def _strip_marks(module: Operation) -> None:
    """Removes the attributes that mean nothing to XLA."""
    main = func.main_of(module)
    func.set_argument_attributes(main, ())
    func.set_result_attributes(main, ())
    main.attributes = {name: each for name, each in main.attributes.items() if "." not in name}
    module.attributes.clear()


def bind(
    main: Operation, arguments: Sequence[Argument], values: Sequence[TensorType | DenseElements]
) -> None:
    marks, b = [], Builder.at_start(main.body)
    rows = zip(main.body.arguments, arguments, values, func.argument_attributes(main), strict=True)
    for parameter, argument, value, attributes in rows:
        known = value if isinstance(value, TensorType) else value.type
        parameter.type = parameter.type.with_shape(known.shape)
        if isinstance(value, DenseElements):
            parameter.replace_uses(tf.constant(b, value.array, parameter.type.element))
        weight = {WEIGHT: argument.name} if argument.kind == "weight" else {}
        marks.append({**attributes, **weight, _ORIGIN: parameter.index})
    func.set_argument_attributes(main, marks)
    func.refresh_type(main)


def _lift_constants(main: Operation, arguments: list[Argument]) -> dict[str, Array]:
    lifted, marks = {}, list(func.argument_attributes(main))
    for op in main.walk("tf.Const"):
        value = op.attributes["value"]
        if not isinstance(value, DenseElements) or value.array.dtype == object:
            continue
        if value.array.size <= _LARGEST_LITERAL or value.is_splat or _decides_a_shape(op):
            continue
        array = np.ascontiguousarray(value.array)
        content = hashlib.sha256(array.reshape(-1).view(np.uint8).data)
        content.update(value.type.text.encode())
        name = CONSTANT + content.hexdigest()[:32]
        lifted[name] = array
        marks.append({WEIGHT: name, _ORIGIN: len(arguments)})
        arguments.append(Argument("weight", name))
        op.replace([main.body.add_argument(value.type)])
    func.set_argument_attributes(main, marks)
    func.refresh_type(main)
    return lifted


def _decides_a_shape(constant: Operation) -> bool:
    return any(number in constant_operands(user) for user, number in constant.result.uses)


def _settle_checks(main: Operation, with_status: bool) -> Sequence[Sequence[str]]:
    """Where each check is, and its message. They become the status result, or else are dropped."""
    if with_status:
        run_passes(main, "tfbridge-checks-to-status")
        return next((each[CHECKS] for each in func.result_attributes(main) if CHECKS in each), ())
    checks = [(op.location.describe(), op.attributes["message"]) for op in main.walk(CHECK)]
    for op in main.walk(CHECK):
        op.erase()
    erase_dead_ops(main)
    return checks


def _take_preparation(module: Operation) -> str:
    if (prepare := lookup_symbol(module, PREPARE)) is None:
        return ""
    return to_text(prepare.detach())
