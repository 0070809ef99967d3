"""Getting an XLA program: from the disk cache, from the compiler's process, or compiled here."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from tfbridge.compiler.plans import Declined, Interface, Plan
from tfbridge.compiler.progress import announce
from tfbridge.dialects import func
from tfbridge.dialects.stablehlo.custom_calls import microkernel_calls
from tfbridge.errors import Error
from tfbridge.gc_pause import paused_gc
from tfbridge.ir import CompileError, DenseElements, Parser, TensorType
from tfbridge.runtime import microkernels, xla
from tfbridge.runtime.context import Context
from tfbridge.runtime.definition import Artifact, Artifacts, Definition
from tfbridge.runtime.preparation import Preparation
from tfbridge.runtime.program import Program
from tfbridge.runtime.replicas.programs import Spread

if TYPE_CHECKING:
    from tfbridge.compiler.driver import Specialized

T = TypeVar("T")
Bindings = Sequence[TensorType | DenseElements]


def build_program(
    artifacts: Artifacts, interface: Interface, bindings: Bindings, device: xla.Device
) -> Program | Declined:
    context = artifacts.context
    key = artifacts.key(xla.describe(device), [_spell(each) for each in bindings])
    if (stored := artifacts.stored(key)) and (program := _load(stored, context, interface, device)):
        return program
    if not artifacts.builds_elsewhere:
        with paused_gc():
            return _compile(artifacts, key, interface, bindings, device)
    built = artifacts.build(compile_to_bytes, list(map(_portable, bindings)), context.threads)
    if isinstance(built, Declined):
        return built
    artifacts.keep(key, built)
    if (program := _load(built, context, interface, device)) is None:
        raise Error("XLA could not load the program that it had compiled")
    return program


def compile_to_bytes(
    definition: Definition, spelled: Sequence[tuple[str, object]], threads: int
) -> Artifact | Declined:
    """Runs in the compiler's process."""
    device = xla.find_device(definition.options.device, threads)
    specialized = _specialize(definition, [_from_portable(*each) for each in spelled])
    if isinstance(specialized, Declined):
        return specialized
    module, plan, constants = specialized
    if (data := xla.serialize(xla.compile_module(module, device))) is None:
        return Declined(Error("XLA cannot serialize the program"))
    return Artifact(plan, [data], constants)


def _load(
    artifact: Artifact, context: Context, interface: Interface, device: xla.Device
) -> Program | None:
    plan, load = Plan.from_json(artifact.manifest), partial(xla.deserialize, artifact.blobs[0])
    if spread := _spread(plan, context):
        executable = load(spread.devices)
        return executable and spread.program(executable, interface.updates)
    executable = _with_weights(plan, context, device, partial(load, [device]))
    return executable and _on_one_device(executable, plan, interface, context, device)


def _compile(
    artifacts: Artifacts, key: str, interface: Interface, bindings: Bindings, device: xla.Device
) -> Program | Declined:
    context = artifacts.context
    if isinstance(specialized := _specialize(artifacts.definition, bindings), Declined):
        return specialized
    module, plan, constants = specialized
    announce("compiling with XLA")
    context.weights.add_constants(constants)
    if spread := _spread(plan, context):
        executable = spread.compile(module, func.main_of(module).body.argument_types)
        program = spread.program(executable, interface.updates)
    else:
        executable = _with_weights(
            plan, context, device, partial(xla.compile_module, module, device)
        )
        program = _on_one_device(executable, plan, interface, context, device)
    if (not spread or spread.can_be_stored) and (data := xla.serialize(executable)):
        artifacts.keep(key, Artifact(plan, [data], constants))
    return program


def _specialize(definition: Definition, bindings: Bindings) -> Specialized | Declined:
    from tfbridge.compiler.driver import specialize

    if isinstance(flattened := definition.flatten(), Declined):
        return flattened
    options = definition.options
    on_one_cpu = options.device == "cpu" and not options.spread_batch
    for_device = partial(
        specialize, flattened, bindings, options, options.device, interruptible=on_one_cpu
    )
    try:
        tuned = for_device(vector_bits=microkernels.vector_bits() if on_one_cpu else 0)
    except CompileError as refusal:
        return Declined(refusal)
    if microkernel_calls(tuned.module) and not microkernels.register():
        return for_device()
    return tuned


def _spread(plan: Plan, context: Context) -> Spread | None:
    return Spread(plan, context) if plan.mesh or context.options.spread_batch else None


def _on_one_device(
    executable: xla.Executable,
    plan: Plan,
    interface: Interface,
    context: Context,
    device: xla.Device,
) -> Program:
    places = [xla.Place(device)] * len(plan.arguments)
    return Program(executable, plan, interface.updates, context.weights, places)


def _with_weights(
    plan: Plan, context: Context, device: xla.Device, make_executable: Callable[[], T]
) -> T:
    """Gets the weights ready while XLA works, as it does so without Python's lock."""
    pool = ThreadPoolExecutor(1)
    executable = pool.submit(make_executable)
    pool.shutdown(wait=False)  # Ctrl-C need not wait for XLA.
    places = itertools.repeat(xla.Place(device))
    context.weights.resident(plan.arguments, Preparation(plan.preparation), places)
    return executable.result()


def _portable(binding: TensorType | DenseElements) -> tuple[str, object]:
    """Types are interned, and so do not pickle."""
    if isinstance(binding, TensorType):
        return binding.text, None
    return binding.type.text, binding.array


def _from_portable(text: str, array: Any) -> TensorType | DenseElements:
    type = Parser(text).type()
    assert isinstance(type, TensorType)
    return type if array is None else DenseElements(array, type)


def _spell(binding: TensorType | DenseElements) -> object:
    if isinstance(binding, TensorType):
        return binding.text
    array = binding.array
    return binding.type.text, array.tolist() if array.dtype == object else array.tobytes()
