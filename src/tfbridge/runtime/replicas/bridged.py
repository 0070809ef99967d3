"""A function that runs as the bridge has left it: the executor compiles and executes programs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from operator import attrgetter

import numpy as np

from tfbridge.analysis.tpu.dataflow import COMPILE
from tfbridge.compiler.bridging import Binding, Role, hosted, program_module
from tfbridge.compiler.progress import announce
from tfbridge.dialects import func
from tfbridge.executor import Executor, current_task
from tfbridge.executor.programs import Execution, Programs
from tfbridge.ir import Array, Operation
from tfbridge.passes.replicas.tpu_program import TpuProgram
from tfbridge.runtime.cells import StoredCell
from tfbridge.runtime.definition import Artifact, Artifacts, Definition
from tfbridge.runtime.module_image import ModuleImage
from tfbridge.runtime.replicas.transfers import Hosts, current_hosts

Compiled = Callable[[Sequence[Array]], list[Array]]

_UNUSED = np.zeros(0)
_name_of = cache(attrgetter("name"))  # NumPy spells a dtype's anew each time, in Python.


def plan_bridged(definition: Definition) -> Artifact:
    return Artifact(None, ModuleImage.of(hosted(definition.import_module())).blobs)


class BridgedFunction:
    """Each of its programs is a function of its own, which XLA compiles for each set of shapes."""

    writes = True  # Its programs must run alone.

    def __init__(
        self, artifacts: Artifacts, new_function: Callable[[Definition], Compiled]
    ) -> None:
        module = ModuleImage(artifacts.get(plan_bridged).blobs).load()
        announce("planning the host's part")
        self._main, self._whole = func.main_of(module), artifacts.definition
        self._new_function = new_function
        self._numbers = {op: number for number, op in enumerate(module.walk(COMPILE))}
        self._executor = Executor(artifacts.context.host, programs=Programs(self._program))

    def _program(self, op: Operation) -> _Program:
        program, whole = TpuProgram(op), self._whole

        def compiled(roles: tuple[Role, ...]) -> Compiled:
            identity = whole.identity, COMPILE, self._numbers[op], roles
            build = partial(program_module, program, roles)
            return self._new_function(Definition(whole.options, identity, build))

        return _Program(program, compiled)

    def prepare(self) -> None:
        """A program has no shapes until the host's ops before it have run."""
        self._executor.plan(self._main)

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        return self._executor.run(self._main, arrays)


class _Program:
    """Runs one program. An operand that cores share is passed once, and a weight stays resident."""

    def __init__(
        self, program: TpuProgram, compiled: Callable[[tuple[Role, ...]], Compiled]
    ) -> None:
        self.replicas, self.cores = program.replicas, program.cores
        self._counts = program.result_counts()
        self._compiled = compiled
        self._functions: dict[Hashable, Compiled] = {}

    def run(
        self, executions: Sequence[Sequence[Execution]], addresses: Sequence[Hashable]
    ) -> Sequence[Sequence[Array]]:
        inputs: dict[int, tuple[int, Array]] = {}

        def binding(execution: Execution, number: int) -> Binding:
            value, cell = execution.operands[number], execution.origins.get(number)
            if isinstance(cell, StoredCell) and cell.peek() is value:
                return Binding(cell.name, _name_of(value.dtype))
            place, _ = inputs.setdefault(id(value), (len(inputs), value))
            return Binding(place, _name_of(value.dtype))

        roles = tuple(
            Role(
                tuple([binding(each, number) for number in range(len(each.operands))]),
                tuple([number for number in range(count) if number not in each.unused]),
            )
            for row in executions
            for each, count in zip(row, self._counts, strict=True)
        )
        if roles not in self._functions:
            self._functions[roles] = self._compiled(roles)
        token = current_hosts.set(Hosts(current_task().rendezvous, addresses))
        try:
            results = iter(self._functions[roles]([value for _, value in inputs.values()]))
        finally:
            current_hosts.reset(token)
        return [
            [next(results) if number in role.results else _UNUSED for number in range(count)]
            for role, count in zip(roles, self._counts * self.replicas, strict=True)
        ]
