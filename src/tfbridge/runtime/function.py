"""A function of a model: it finds, loads or compiles the program for each call's shapes."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tfbridge.compiler.options import Options
from tfbridge.compiler.plans import INITIALIZED, Argument, Interface, Plan
from tfbridge.compiler.progress import announce
from tfbridge.dialects import func
from tfbridge.dialects.tf.types import type_of
from tfbridge.errors import Error
from tfbridge.ir import Array, DenseElements, Operation, TensorType
from tfbridge.ir.gc_pause import paused_gc
from tfbridge.ir.types import dtype_named
from tfbridge.kernels.jax_registry import user_kernels
from tfbridge.runtime.cache import DiskCache, Entry, digest, source_digest
from tfbridge.runtime.store import uninitialized
from tfbridge.runtime.weights import Preparation, Weights

if TYPE_CHECKING:
    from tfbridge.compiler.driver import Flattened, Specialized
    from tfbridge.kernels.context import HostContext
    from tfbridge.runtime.program import Program
    from tfbridge.runtime.replicas.programs import Spread
    from tfbridge.runtime.xla import Device

Binding = TensorType | DenseElements

# Each holds machine code and buffers; one that is dropped comes back from the disk cache.
_PROGRAMS_KEPT = 128


@dataclass
class Context:
    """What the functions of one model share."""

    options: Options
    weights: Weights
    cache: DiskCache

    @cached_property
    def host(self) -> HostContext:
        from tfbridge.kernels.context import HostContext
        from tfbridge.runtime.cells import StoredCell

        store = self.weights.store
        variable = partial(StoredCell, store=store)
        return HostContext(
            store.source.confinement, store.source.read_tables, variable, self.options.checks
        )

    @cached_property
    def device(self) -> Device:
        from tfbridge.runtime.xla import find_device

        return find_device(self.options.device)


class Function:
    def __init__(
        self, context: Context, identity: object, import_module: Callable[[], Operation]
    ) -> None:
        """The `repr` of `identity` must differ whenever the imported module would."""
        self.context = context
        self._store = context.weights.store
        self._identity = identity
        self.import_module = import_module
        self._programs: OrderedDict[Hashable, Program] = OrderedDict()
        self._shortcuts: dict[Hashable, Program] = {}

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        """The arrays have the right dtypes."""
        store = self._store
        with store.lock:
            shapes = store.layout_version, *[array.shape for array in arrays]
            program = self._shortcuts.get(shapes) or self._program(arrays, shapes)
            try:
                pending = program.dispatch(arrays)
            except RuntimeError as fault:
                raise _run_failure(fault) from fault
        try:
            return program.collect(pending)
        except RuntimeError as fault:
            raise _run_failure(fault) from fault

    def warm_up(self, arrays: Sequence[Array]) -> None:
        """Gets the program for these arrays, and its weights, ready. It runs nothing."""
        with self._store.lock:
            shapes = self._store.layout_version, *[array.shape for array in arrays]
            self._program(arrays, shapes).load_weights()

    def variant(self, label: str, flattened: Flattened) -> Function:
        """A function made from this one's flattened form, the same one for the same label."""
        made = Function(self.context, (self._identity, label), self.import_module)
        made.flattened = flattened
        return made

    @cached_property
    def flattened(self) -> Flattened:
        from tfbridge.compiler.driver import flatten

        announce("importing the graph")
        return flatten(self.import_module())

    @cached_property
    def _key(self) -> str:
        return digest(source_digest(), self._identity, self.context.options)

    @cached_property
    def interface(self) -> Interface:
        if entry := self._stored(self._key):
            return Interface.from_json(entry.manifest)
        self._keep(self._key, Entry(self.flattened.interface, ()))
        return self.flattened.interface

    def bindings(self, inputs: Sequence[Array | TensorType]) -> list[Binding]:
        """What each argument is specialised on: its type, or for a static one its value."""
        return [self._binding(argument, inputs) for argument in self.interface.arguments]

    def _binding(self, argument: Argument, inputs: Sequence[Array | TensorType]) -> Binding:
        if argument.kind == "input":
            value = inputs[int(argument.name)]
        else:
            held = (self._store.on_host if argument.is_static else self._store.type)(argument.name)
            value = self._stand_in(argument.name) if held is None else held
        if isinstance(value, TensorType):
            return value
        return DenseElements(value.copy(), type_of(value)) if argument.is_static else type_of(value)

    def _stand_in(self, name: str) -> TensorType:
        """For a variable with no value, which a function that tests for one may never read."""
        declared = self._store.source.variables.get(name)
        if not declared or all(a.name != INITIALIZED + name for a in self.interface.arguments):
            raise uninitialized(name)
        return declared.type if declared.type.is_static else declared.type.with_shape(())

    def _program(self, arrays: Sequence[Array], shapes: Hashable) -> Program:
        bindings = tuple(self.bindings(arrays))
        if (program := self._programs.get(bindings)) is None:
            with paused_gc():
                program = self._programs[bindings] = self._build(bindings)
            if len(self._programs) > _PROGRAMS_KEPT:
                self._programs.popitem(last=False)
                self._shortcuts.clear()
        self._programs.move_to_end(bindings)
        if len(self._shortcuts) > _PROGRAMS_KEPT:
            self._shortcuts.clear()
        if not any(argument.is_static for argument in self.interface.arguments):
            self._shortcuts[shapes] = program
        return program

    def _build(self, bindings: Sequence[Binding]) -> Program:
        announce("loading XLA and weights")
        from tfbridge.runtime import xla
        from tfbridge.runtime.program import Program

        device = self.context.device
        key = digest(self._key, xla.describe(device), [_spell(each) for each in bindings])
        plan, executable = self._load(key) or self._compile(key, bindings)
        if spread := self._spread(plan):
            return spread.program(executable, self.interface.updates)
        places = [device] * len(plan.arguments)
        return Program(executable, plan, self.interface.updates, self.context.weights, places)

    def _spread(self, plan: Plan) -> Spread | None:
        if not plan.mesh and not self.context.options.spread_batch:
            return None
        from tfbridge.runtime.replicas.programs import Spread

        return Spread(plan, self.context)

    def _load(self, key: str) -> tuple[Plan, Any] | None:
        from tfbridge.runtime import xla

        if (entry := self._stored(key)) is None:
            return None
        plan = Plan.from_json(entry.manifest)
        if not self.context.weights.has_constants(plan.constants):
            if (held := self._stored(digest(plan.constants))) is None:
                return None
            rows = zip(plan.constants, held.manifest, held.blobs, strict=True)
            self.context.weights.add_constants(
                {
                    name: np.frombuffer(data, dtype_named(dtype)).reshape(dims)
                    for name, (dtype, dims), data in rows
                }
            )
        load = partial(xla.deserialize, entry.blobs[0])
        if spread := self._spread(plan):
            executable = load(spread.devices)
        else:
            executable = self._with_weights(plan, lambda device: load([device]))
        return None if executable is None else (plan, executable)

    def _compile(self, key: str, bindings: Sequence[Binding]) -> tuple[Plan, Any]:
        from tfbridge.runtime import xla

        context = self.context
        module, plan, constants = self._specialize(bindings)
        announce("compiling with XLA")
        donated = [number for number, each in enumerate(plan.arguments) if each.kind == "state"]
        context.weights.add_constants(constants)
        if spread := self._spread(plan):
            executable = spread.compile(module, func.main_of(module).body.argument_types, donated)
        else:
            executable = self._with_weights(plan, partial(xla.compile_module, module, donated))
        if constants and self._stored(digest(plan.constants)) is None:
            arrays = [constants[name] for name in plan.constants]
            layout = [(array.dtype.name, array.shape) for array in arrays]
            self._keep(digest(plan.constants), Entry(layout, [each.tobytes() for each in arrays]))
        if (not spread or spread.can_be_stored) and (data := xla.serialize(executable)):
            self._keep(key, Entry(plan, [data]))
        return plan, executable

    def _specialize(self, bindings: Sequence[Binding]) -> Specialized:
        from tfbridge.compiler.driver import specialize
        from tfbridge.dialects.stablehlo.custom_calls import microkernel_calls
        from tfbridge.runtime import microkernels

        options = self.context.options
        for_device = partial(specialize, self.flattened, bindings, options, options.device)
        tuned = for_device(vector_bits=0 if options.spread_batch else microkernels.vector_bits())
        if microkernel_calls(tuned.module) and not microkernels.register():
            return for_device()
        return tuned

    def _with_weights(self, plan: Plan, make_executable: Callable[[Device], Any]) -> Any:
        """Gets the weights ready while XLA works, as it does so without Python's lock."""
        device = self.context.device
        pool = ThreadPoolExecutor(1)
        executable = pool.submit(make_executable, device)
        pool.shutdown(wait=False)  # Ctrl-C need not wait for XLA.
        places = [device] * len(plan.arguments)
        self.context.weights.resident(plan.arguments, Preparation(plan.preparation), places)
        return executable.result()

    # A user's kernel may depend on anything in the process, which no key could cover.

    def _stored(self, key: str) -> Entry | None:
        return None if user_kernels() else self.context.cache.get(key)

    def _keep(self, key: str, entry: Entry) -> None:
        if not user_kernels():
            self.context.cache.put(key, entry)


def _spell(binding: Binding) -> object:
    if isinstance(binding, TensorType):
        return binding.text
    array = binding.array
    return binding.type.text, array.tolist() if array.dtype == object else array.tobytes()


def _run_failure(fault: RuntimeError) -> Error:
    return Error(f"XLA failed while running: {str(fault)[:1000]}")
