"""A function that runs as the bridge has left it: the executor compiles and executes programs."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from itertools import starmap
from operator import attrgetter

import numpy as np

from tfbridge.analysis.tpu.dataflow import COMPILE
from tfbridge.compiler.bridging import Binding, Role, hosted, program_module
from tfbridge.compiler.progress import announce
from tfbridge.dialects import func
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.executor import Executor, current_task
from tfbridge.executor.programs import Execution, Programs, type_key
from tfbridge.ir import Array, Operation
from tfbridge.passes.replicas.tpu_program import TpuProgram
from tfbridge.runtime.cells import StoredCell
from tfbridge.runtime.definition import Artifact, Artifacts, Definition
from tfbridge.runtime.module_image import ModuleImage
from tfbridge.runtime.replicas.transfers import Hosts, current_hosts

Compiled = Callable[[Sequence[Array]], list[Array]]
_Fields = tuple[int | str, str, bool]
"""Of a `Binding`, which takes longer to make."""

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
    """Runs one program, as a function for each way in which its operands are bound."""

    def __init__(
        self, program: TpuProgram, compiled: Callable[[tuple[Role, ...]], Compiled]
    ) -> None:
        self.replicas, self.cores = program.replicas, program.cores
        self._counts = program.result_counts() * program.replicas
        self._compiled = compiled
        self._functions: dict[Hashable, Compiled] = {}

    def run(
        self, executions: Sequence[Sequence[Execution]], addresses: Sequence[Hashable]
    ) -> Sequence[Sequence[Array]]:
        inputs = _Inputs()
        by_core = [inputs.bind(column) for column in zip(*executions, strict=True)]
        key = tuple(
            [
                (bindings[replica], each.unused)
                for replica, row in enumerate(executions)
                for bindings, each in zip(by_core, row, strict=True)
            ]
        )
        if (function := self._functions.get(key)) is None:
            roles = tuple(
                Role(tuple(starmap(Binding, bindings)), tuple(sorted({*range(count)} - unused)))
                for (bindings, unused), count in zip(key, self._counts, strict=True)
            )
            function = self._functions[key] = self._compiled(roles)
        token = current_hosts.set(Hosts(current_task().rendezvous, addresses))
        try:
            results = iter(function(inputs.arrays))
        finally:
            current_hosts.reset(token)
        return [
            [_UNUSED if number in unused else next(results) for number in range(count)]
            for (_, unused), count in zip(key, self._counts, strict=True)
        ]


class _Inputs:
    """JAX takes long to send each array to all devices, so there are as few as can be.

    One that cores share is passed once, replicas' own are stacked, and a weight stays resident.
    """

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        self._numbers: dict[int, int] = {}

    def bind(self, replicas: Sequence[Execution]) -> list[tuple[_Fields, ...]]:
        """For the executions of one core in each replica: the bindings of their operands."""
        if len(counts := {len(each.operands) for each in replicas}) > 1:
            raise Invalid("is executed with different operands in different replicas")
        by_operand = [self._column(replicas, number) for number in range(counts.pop())]
        return list(zip(*by_operand, strict=True)) or [()] * len(replicas)

    def _column(self, replicas: Sequence[Execution], number: int) -> list[_Fields]:
        values = [each.operands[number] for each in replicas]
        names = [_variable(each, number) for each in replicas]
        if values[0] is not values[-1] and not any(names) and len({*map(type_key, values)}) == 1:
            return [(self._number(np.array(values)), _name_of(values[0].dtype), True)] * len(values)
        return [
            (name or self._number(value), _name_of(value.dtype), False)
            for name, value in zip(names, values, strict=True)
        ]

    def _number(self, array: Array) -> int:
        if id(array) not in self._numbers:
            self._numbers[id(array)] = len(self.arrays)
            self.arrays.append(array)
        return self._numbers[id(array)]


def _variable(execution: Execution, number: int) -> str:
    """The one that still holds this operand, if any."""
    cell = execution.origins.get(number)
    is_held = isinstance(cell, StoredCell) and cell.peek() is execution.operands[number]
    return cell.name if cell and is_held else ""
