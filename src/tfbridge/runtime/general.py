"""The general tier: one tuned graph for any shapes, which the executor runs with no XLA."""

from __future__ import annotations

import copy
import threading
import time
from collections.abc import Sequence
from functools import partial

from tfbridge.analysis.weights import PREPARE
from tfbridge.compiler.plans import Argument
from tfbridge.compiler.progress import announce
from tfbridge.dialects import func
from tfbridge.dialects.tf.spelling import spell_shape, spell_type
from tfbridge.dialects.tfbridge import MICROKERNEL_OPS
from tfbridge.errors import InvalidInput
from tfbridge.executor import Executor, Instrument, Registers, Step, writes_state
from tfbridge.forks import Mutex
from tfbridge.gc_pause import paused_gc
from tfbridge.ir import Array, Operation, lookup_symbol
from tfbridge.ir.types import shapes_compatible
from tfbridge.microkernels.runners import Machine, runner_for
from tfbridge.runtime import microkernels
from tfbridge.runtime.context import Context
from tfbridge.runtime.definition import Artifact, Artifacts, Definition
from tfbridge.runtime.module_image import ModuleImage
from tfbridge.runtime.preparation import Preparation
from tfbridge.runtime.threads import blas_limited_to, usable_cores
from tfbridge.runtime.weights import Resident

# What Python adds to a call of a microkernel, and XLA would save.
_CALL_OVERHEAD_S = 15e-6


class _Clock(threading.local):
    """The time that this thread has spent in microkernels, which XLA would not better."""

    seconds = 0.0


microkernel_clock = _Clock()


def plan_general(definition: Definition, unsettled: Sequence[str], vector_bits: int) -> Artifact:
    from tfbridge.compiler.general import tune_for_executor

    announce("importing the graph")
    tuned = tune_for_executor(definition.import_module(), unsettled, vector_bits)
    if isinstance(tuned, str):
        return Artifact([tuned, None, None])
    module, arguments, constants, variables = tuned
    return Artifact(["", arguments, variables], ModuleImage.of(module).blobs, constants)


class GeneralFunction:
    """Plans a function once, and again only if a variable that is a weight changes its shape."""

    def __init__(self, artifacts: Artifacts) -> None:
        self.size = 0
        """How many ops the plan has."""
        self._artifacts = artifacts
        self._store = artifacts.context.store
        self._planned: GeneralProgram | str | None = None
        self._weights: Sequence[str] = ()
        self._checked_at = -1
        self._mutex = Mutex()

    def obstacle(self) -> str:
        """Why the executor cannot run it; empty if it can."""
        return planned if isinstance(planned := self._plan(), str) else ""

    def program(self) -> GeneralProgram:
        planned = self._plan()
        assert not isinstance(planned, str), planned
        return planned

    def _plan(self) -> GeneralProgram | str:
        with self._mutex.lock:
            version = self._store.layout_version
            if version != self._checked_at and any(map(self._is_unsettled, self._weights)):
                self._planned = None
            if self._planned is None:
                with paused_gc():
                    self._planned = self._load()
            self._checked_at = version
            return self._planned

    def unsettled(self) -> list[str]:
        """The variables whose declared shapes cannot be relied on."""
        return sorted(filter(self._is_unsettled, self._store.source.variables))

    def _is_unsettled(self, name: str) -> bool:
        """Whether a variable has no value, or one of another shape than it was declared with."""
        declared, held = self._store.source.variables.get(name), self._store.type(name)
        return declared is None or held is None or held.shape != declared.type.shape

    def _load(self) -> GeneralProgram | str:
        artifacts, unsettled = self._artifacts, self.unsettled()
        bits = 0 if artifacts.uses_user_kernels else microkernels.vector_bits()
        artifact = artifacts.get(plan_general, unsettled, bits)
        obstacle, arguments, variables = artifact.manifest
        if obstacle:
            return str(obstacle)
        announce("planning the general tier")
        main = func.main_of(ModuleImage(artifact.blobs).load())
        self._weights, self.size = variables, sum(1 for _ in main.walk())
        return GeneralProgram(main, [Argument(*each) for each in arguments], artifacts.context)


class GeneralProgram:
    """The executor on a tuned function, whose arguments are the inputs and then weights."""

    def __init__(self, main: Operation, arguments: Sequence[Argument], context: Context) -> None:
        assert main.parent_op is not None
        self.writes = writes_state(main.parent_op)
        self.uses_microkernels = any(main.walk(*MICROKERNEL_OPS))
        self._main = main
        machine = Machine(microkernels.vector_bits(), context.threads, microkernels.object_file)
        microkernel = partial(runner_for, machine=machine)
        self._executor_with = partial(Executor, context.host, microkernel=microkernel)
        weights = set(main.body.arguments[len(main.body.arguments) - len(arguments) :])
        self._executor = self._executor_with(instrument=_clocked, weights=weights)
        preparation = Preparation(lookup_symbol(main.parent_op, PREPARE) or "")
        places = [None] * len(arguments)
        self._resident = Resident(context.weights, arguments, preparation, places, context.threads)
        self._limit = context.threads if context.threads < usable_cores() else None

    @property
    def is_straight(self) -> bool:
        """Whether it has no control flow, by which some values could take far longer."""
        return self._executor.has_only_kernels

    def check_shapes(self, arrays: Sequence[Array]) -> None:
        """The passes have relied on the shapes that the graph declares."""
        for array, argument in zip(arrays, self._main.body.arguments, strict=False):
            if not shapes_compatible(array.shape, argument.type.shape):
                wanted, given = spell_type(argument.type), spell_shape(array.shape)
                raise InvalidInput(
                    f"the graph takes {wanted} as input {argument.index}, not {given}"
                )

    def prepare(self) -> None:
        self._executor.plan(self._main)
        self._resident.current()

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        if self._limit is None:
            return self._executor.run(self._main, arrays, self._resident.current())
        with blas_limited_to(self._limit):
            return self._executor.run(self._main, arrays, self._resident.current())

    def instrumented(self, instrument: Instrument) -> GeneralProgram:
        """A copy in which `instrument` wraps each step."""
        copied = copy.copy(self)
        copied._executor = self._executor_with(instrument=instrument)
        return copied


def _clocked(op: Operation, step: Step) -> Step:
    if op.name not in MICROKERNEL_OPS:
        return step

    def timed(registers: Registers) -> None:
        start = time.perf_counter()
        step(registers)
        microkernel_clock.seconds += max(time.perf_counter() - start - _CALL_OVERHEAD_S, 0)

    return timed
