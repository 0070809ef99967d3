"""A function of a model: it routes each set of shapes once, and then runs the calls."""

from __future__ import annotations

import contextlib
import time
import weakref
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from operator import attrgetter
from typing import NamedTuple, Protocol

import numpy as np

from tfbridge import forks
from tfbridge.analysis.constant_arguments import may_be_sizes
from tfbridge.compiler.plans import Compilability, Declined
from tfbridge.dialects.status import Failure
from tfbridge.ir import Array, Shape
from tfbridge.runtime import background
from tfbridge.runtime.compiled import CompiledFunction
from tfbridge.runtime.context import Context
from tfbridge.runtime.definition import Artifacts, Definition
from tfbridge.runtime.general import GeneralFunction, microkernel_clock
from tfbridge.runtime.independence import Independence, independence
from tfbridge.runtime.lru import LruTable
from tfbridge.runtime.partitioned import PartitionedFunction
from tfbridge.runtime.routing import History, Route, Scope, Strategy, choose_route
from tfbridge.runtime.tiering import Audit, Ledger, Pace

# Each holds machine code; one that is dropped comes back from the disk cache.
_PROGRAMS_KEPT = 128
_SHAPES_KEPT = 1024
_LARGEST_STATIC = 4096
_shape_of = attrgetter("shape")
_UNLOCKED = contextlib.nullcontext()


class Runner(Protocol):
    """What carries a strategy out."""

    @property
    def writes(self) -> bool:
        """Whether it may change the model's state, and so must run alone."""

    def prepare(self) -> None:
        """Does ahead of time what the first call would wait for."""

    def __call__(self, arrays: Sequence[Array]) -> list[Array] | Failure: ...


class _Choice(NamedTuple):
    """How the calls with one set of shapes run for now."""

    route: Route
    runner: Runner
    lock: AbstractContextManager[None]
    ledger: Ledger | Audit | None = None
    """Present while the time that they take may change the route."""


class Function:
    """Calls may come from any thread. A cluster runs inside a call, whose lock it relies on."""

    def __init__(
        self, context: Context, definition: Definition, scope: Scope = Scope.WHOLE
    ) -> None:
        self.context = context
        self.import_module = definition.import_module
        self.promotes = True
        """Whether new shapes that become hot get compiled in the background."""
        self._store = context.store
        self._scope = scope
        self._may_split = scope is Scope.WHOLE and context.options.host_fallback
        self._artifacts = Artifacts(context, definition)
        self.compiled = CompiledFunction(self._artifacts)
        self.general = GeneralFunction(self._artifacts)
        self._divided: dict[Strategy, Runner] = {}
        self._pace = Pace()
        self._static_inputs: Sequence[int] = ()
        self._static_variables: Sequence[str] = ()
        self.after_fork()
        forks.reset_after_fork(self)

    def after_fork(self) -> None:
        # New shapes keep coming, and must not push out those that have programs.
        self._with_programs = LruTable[_Choice](_PROGRAMS_KEPT)
        self._others = LruTable[_Choice](_SHAPES_KEPT)

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        """The arrays have the right dtypes."""
        store, fallback = self._store, None
        while True:
            version, key = store.version, self._key(arrays)
            choice = fallback or self._with_programs.get(key) or self._others.get(key)
            if choice is None:
                self._choose(arrays, History.COLD)
                continue
            with choice.lock:
                if store.version != version and self._key(arrays) != key:
                    fallback = None
                    continue  # Another call has changed a variable that decides a shape.
                if choice.ledger is None:
                    results = choice.runner(arrays)
                else:
                    results = self._timed(key, choice, choice.ledger, arrays)
            if not isinstance(results, Failure):
                if self._scope is Scope.WHOLE:
                    background.give_way()
                return results
            fallback = self._choice(arrays, History.HOT, str(results))
            if choice.route.strategy is Strategy.COMPILED and self._adapts:
                self._with_programs.put(key, fallback)

    def route(self, arrays: Sequence[Array]) -> Route:
        """How a call with these arrays would run now, and why."""
        key = self._key(arrays)
        choice = self._with_programs.get(key) or self._others.get(key)
        return (choice or self._choose(arrays, History.COLD)).route

    def warm_up(self, arrays: Sequence[Array]) -> None:
        """Gets the program for these arrays, and its weights, ready. It runs nothing."""
        audit = None
        if self._adapts and not self.general.obstacle():
            (general := self.general.program()).prepare()  # So that no other shape has to wait.
            if general.uses_microkernels and not general.writes:
                audit = Audit()
        self._choose(arrays, History.HOT, audit).runner.prepare()

    def independence(self, shapes: Sequence[Shape]) -> Independence:
        """Whether batches may be cut and joined. `shapes` start with None where there are rows."""
        return independence(self._artifacts, shapes, self.general.unsettled())

    def prepare_general(self) -> None:
        if not self.general.obstacle():
            self.general.program().prepare()

    @property
    def _adapts(self) -> bool:
        options = self.context.options
        return options.tier == "auto" and not options.xla_alone

    def _key(self, arrays: Sequence[Array]) -> Hashable:
        key = self._store.layout_version, *map(_shape_of, arrays)
        if not (self._static_inputs or self._static_variables):
            return key
        given = (arrays[number] for number in self._static_inputs)
        # Data that decides a shape sends a call to the host, whatever it is.
        values = [
            _contents(x)
            for x in given
            if not self._may_split or may_be_sizes(x.shape, x.dtype.kind)
        ]
        return *key, *values, *map(self._store.written_at, self._static_variables)

    def _choose(
        self, arrays: Sequence[Array], history: History, ledger: Ledger | Audit | None = None
    ) -> _Choice:
        """Routes these shapes, and remembers that. It holds no lock while it compiles."""
        while True:
            key = self._key(arrays)
            choice = self._choice(arrays, history)
            if self._key(arrays) == key:
                break
        is_timed = history is History.COLD and self._adapts and self.promotes
        if choice.route.strategy is Strategy.GENERAL and is_timed:
            choice = choice._replace(ledger=Ledger(self.general.size))
        elif choice.route.strategy is Strategy.COMPILED:
            choice = choice._replace(ledger=ledger)
        if background.is_current():
            choice.runner.prepare()
        is_cold = choice.route.strategy is not Strategy.COMPILED and history is History.COLD
        (self._others if is_cold else self._with_programs).put(key, choice)
        if not is_cold:
            self._others.discard(key)
        return choice

    def _choice(self, arrays: Sequence[Array], history: History, failure: str = "") -> _Choice:
        call = _Call(self, arrays)
        route = choose_route(call, self.context.options, self._scope, history, failure)
        if route.error is not None:
            raise self._explained(route.error)
        runner = (
            call.program
            if route.strategy is Strategy.COMPILED
            else self._runner(route.strategy, arrays)
        )
        if self._scope is not Scope.WHOLE:
            return _Choice(route, runner, _UNLOCKED)
        store = self._store
        return _Choice(route, runner, store.transaction if runner.writes else store.lock.shared)

    def _runner(self, strategy: Strategy, arrays: Sequence[Array]) -> Runner:
        if strategy is Strategy.GENERAL:
            (program := self.general.program()).check_shapes(arrays)
            return program
        if strategy not in self._divided:
            self._divided.setdefault(strategy, self._divide(strategy))
        return self._divided[strategy]

    def _divide(self, strategy: Strategy) -> Runner:
        if strategy is Strategy.STAGED:
            from tfbridge.runtime.staged import StagedFunction

            return StagedFunction(self._artifacts, self.compiled)
        if strategy is Strategy.BRIDGED:
            from tfbridge.runtime.replicas.bridged import BridgedFunction

            return BridgedFunction(
                self._artifacts, partial(Function, self.context, scope=Scope.LEAF)
            )
        is_opened = strategy is Strategy.OPENED
        cluster = partial(Function, self.context, scope=Scope.LEAF if is_opened else Scope.CLUSTER)
        return PartitionedFunction(self._artifacts, cluster, is_opened, self._adapts)

    def _explained(self, error: Exception) -> Exception:
        """Without the host, one error names all the ops that would need it."""
        facts = self.compiled.known_compilability
        if self.context.options.host_fallback or facts is None or not facts.obstacle:
            return error.with_traceback(None)
        from tfbridge.compiler.splitting import refusal_of_host_ops

        return refusal_of_host_ops(self.import_module()) or error.with_traceback(None)

    def compilability(self) -> Compilability:
        """From here on, the values that decide shapes tell calls apart too."""
        facts = self.compiled.compilability
        static = facts.interface.static if facts.interface else []
        never_compiles_whole = facts.obstacle or any(each.kind == "state" for each in static)
        if not (self._may_split and never_compiles_whole):
            self._static_inputs = [int(each.name) for each in static if each.kind == "input"]
            self._static_variables = [each.name for each in static if each.kind != "input"]
        return facts

    def _timed(
        self, key: Hashable, choice: _Choice, ledger: Ledger | Audit, arrays: Sequence[Array]
    ) -> list[Array] | Failure:
        runner, verdict = choice.runner, None
        if isinstance(ledger, Audit) and ledger.is_due:
            runner = self._runner(Strategy.GENERAL, arrays)
        microkernel_clock.seconds, start = 0.0, time.perf_counter()
        results = runner(arrays)
        seconds = time.perf_counter() - start
        if isinstance(ledger, Audit):
            verdict = ledger.after(seconds, was_compiled=runner is choice.runner)
        elif choice.route.strategy is Strategy.GENERAL:
            if self._pace.outruns_xla(seconds) and self.general.program().is_straight:
                self._others.put(key, choice._replace(ledger=None))
            elif ledger.after_general(seconds, microkernel_clock.seconds):
                self._others.put(key, choice._replace(ledger=None))
                outlines = [_outline(each) for each in arrays]
                background.submit(partial(_promote, weakref.ref(self), outlines, ledger))
        else:
            verdict = ledger.after_compiled(seconds)
        if verdict is History.HOT:
            self._with_programs.put(key, choice._replace(ledger=None))
        elif verdict:
            self._choose(arrays, verdict)
        return results

    def promote(self, arrays: Sequence[Array], ledger: Ledger) -> None:
        """Runs in the background, for shapes that have become hot."""
        self._choose(arrays, History.HOT, ledger)


def _contents(array: Array) -> Hashable:
    return tuple(array.flat) if array.dtype == object else array.tobytes()


def _outline(array: Array) -> Array:
    """What compiling needs of an input that the caller may reuse: its shape, and small contents."""
    if array.size <= _LARGEST_STATIC:
        return array.copy()
    return np.broadcast_to(np.zeros((), array.dtype), array.shape)


def _promote(reference: weakref.ref[Function], arrays: Sequence[Array], ledger: Ledger) -> None:
    if (function := reference()) is not None:
        function.promote(arrays, ledger)


class _Call:
    """Answers routing's questions about one call."""

    program: Runner

    def __init__(self, function: Function, arrays: Sequence[Array]) -> None:
        self.general_obstacle = function.general.obstacle
        self.compilability = function.compilability
        self.varying_sizes = partial(function.compiled.varying_sizes, arrays)
        self._compile = partial(function.compiled.program, arrays)

    def compile(self) -> Declined | None:
        if isinstance(built := self._compile(), Declined):
            return built
        self.program = built
        return None
