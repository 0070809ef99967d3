"""The compiled tier: a function's XLA programs, one for each set of shapes."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from tfbridge.compiler.plans import INITIALIZED, Argument, Compilability, Declined, Interface
from tfbridge.compiler.progress import announce
from tfbridge.dialects.tf.types import type_of
from tfbridge.forks import Mutex
from tfbridge.ir import Array, DenseElements, TensorType
from tfbridge.runtime import background
from tfbridge.runtime.definition import Artifact, Artifacts, Definition
from tfbridge.runtime.store import uninitialized

if TYPE_CHECKING:
    from tfbridge.compiler.driver import Flattened
    from tfbridge.runtime.program import Program

Binding = TensorType | DenseElements

# So many values of the inputs that decide shapes get a program each.
_MOST_VALUES = 32


def analyse(definition: Definition) -> Artifact:
    return Artifact(definition.compilability())


class CompiledFunction:
    """Finds, loads or compiles the program for a call. Whoever uses a program keeps it alive."""

    def __init__(self, artifacts: Artifacts) -> None:
        self.context = artifacts.context
        self.import_module = artifacts.definition.import_module
        self.known_compilability: Compilability | None = None
        self._artifacts = artifacts
        self._store = artifacts.context.store
        self._programs = weakref.WeakValueDictionary[Hashable, "Program"]()
        self._compiled_values: set[Hashable] = set()
        self._mutex = Mutex()

    @property
    def compilability(self) -> Compilability:
        if self.known_compilability is None:
            self.known_compilability = Compilability.from_json(
                self._artifacts.get(analyse).manifest
            )
        return self.known_compilability

    @property
    def flattened(self) -> Flattened:
        if isinstance(flattened := self._artifacts.definition.flatten(), Declined):
            raise flattened.error
        return flattened

    @property
    def interface(self) -> Interface:
        return self.compilability.interface or self.flattened.interface

    def varying_sizes(self, arrays: Sequence[Array]) -> str:
        """Why compiling for the values that decide shapes would never end; else empty."""
        if (interface := self.compilability.interface) is None:
            return ""
        if reason := interface.varying_sizes(arrays):
            return reason
        given = [arrays[int(each.name)] for each in interface.static if each.kind == "input"]
        values = tuple(each.tobytes() for each in given)
        if len(self._compiled_values) < _MOST_VALUES:
            self._compiled_values.add(values)
        return "" if values in self._compiled_values else "the sizes in its inputs keep changing"

    def bindings(self, inputs: Sequence[Array | TensorType]) -> list[Binding]:
        """What each argument is specialised on: its type, or for a static one its value."""
        return [self._binding(argument, inputs) for argument in self.interface.arguments]

    def _binding(self, argument: Argument, inputs: Sequence[Array | TensorType]) -> Binding:
        if argument.kind == "input":
            value = inputs[int(argument.name)]
        else:
            held = (self._store.on_host if argument.is_static else self._store.type)(argument.name)
            value = self._placeholder_type(argument.name) if held is None else held
        if isinstance(value, TensorType):
            return value
        return DenseElements(value.copy(), type_of(value)) if argument.is_static else type_of(value)

    def _placeholder_type(self, name: str) -> TensorType:
        """For a variable with no value, which a function that tests for one may never read."""
        declared = self._store.source.variables.get(name)
        if not declared or all(a.name != INITIALIZED + name for a in self.interface.arguments):
            raise uninitialized(name)
        return declared.type if declared.type.is_static else declared.type.with_shape(())

    def program(self, arrays: Sequence[Array]) -> Program | Declined:
        if self.compilability.interface is None:
            refusal = self._artifacts.build(_refusal)
            assert isinstance(refusal, Declined)
            return refusal
        bindings = tuple(self.bindings(arrays))
        if (program := self._programs.get(bindings)) is not None:
            return program
        announce("loading XLA and weights")
        with background.starting_xla():
            from tfbridge.runtime import building, xla

            device = xla.find_device(self.context.options.device, self.context.threads)
        with self._mutex.lock:
            built = self._programs.get(bindings) or building.build_program(
                self._artifacts, self.interface, bindings, device
            )
            if not isinstance(built, Declined):
                self._programs[bindings] = built
        return built


def _refusal(definition: Definition) -> Flattened | Declined:
    return definition.flatten()
