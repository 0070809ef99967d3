"""Running a module as it stands, through as few of our own passes as will do.

The executor runs calls, control flow and graphs as they are written, so a fault in a pass that
`load` uses is not repeated on both sides of the comparison.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tfbridge.compiler.importing import import_signature
from tfbridge.compiler.opening import open_mlir
from tfbridge.compiler.options import Options
from tfbridge.compiler.plans import HIDDEN, RANDOM
from tfbridge.compiler.running import run_passes
from tfbridge.dialects import func, tf, tfg
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.types import without_ref
from tfbridge.dialects.tf.variables import ASSIGN, HANDLE
from tfbridge.errors import Error, Unsupported
from tfbridge.executor import Executor, Registers, Step, can_execute
from tfbridge.formats.snapshot import Snapshot
from tfbridge.formats.sources import Source
from tfbridge.formats.stored_model import StoredSignature
from tfbridge.ir import Array, Operation, lookup_symbol, to_bytes, to_text
from tfbridge.kernels.context import shared_name
from tfbridge.partition.refusals import refuse_unfed
from tfbridge.reports.checking.harness import Ports, harness
from tfbridge.reports.checking.samples import Samples
from tfbridge.runtime.context import Context
from tfbridge.runtime.definition import Definition
from tfbridge.runtime.function import Function
from tfbridge.runtime.startup import start
from tfbridge.runtime.store import Store

_FOR_EXECUTOR = """tf-executor-graph-pruning, tfbridge-alias-references, tfbridge-for-to-while,
    tfbridge-call-batch-functions, tfbridge-choose-device-branches,
    tf-device-decompose-resource-ops{strict}, symbol-dce"""
_FIRST_BUDGET = 500_000
_LEAST_BUDGET = 20_000
_GROWTH = 100


class Change(NamedTuple):
    """What a variable or a table held at the start, if anything, and what it holds now."""

    initial: Array | None
    final: Array


@dataclass
class Outcome:
    """The outputs and the final state of one call, or its error."""

    outputs: dict[str, Array] = field(default_factory=dict)
    state: dict[str, Change] = field(default_factory=dict)
    error: Error | None = None


class Run(NamedTuple):
    """The calls of one function, each on the state that the last has left."""

    ports: Ports
    inputs: list[list[Array]]
    outcomes: list[Outcome]
    steps: int


class StepLimitExceeded(Error):
    """A function that runs far more ops than it should need."""


def run_stage(
    module: Operation, text: str, path: Path, samples: Samples, earlier: dict[str, Run]
) -> dict[str, Run | Error]:
    """For each function, its calls or why it cannot run. `text` is the module's."""
    source = open_mlir(path, Snapshot(path), to_bytes(text))
    source.take_snapshot()
    source.confinement.finish()

    def attempt(name: str, signature: StoredSignature) -> Run | Error:
        steps = earlier[name].steps if name in earlier else 0
        budget = _LEAST_BUDGET + _GROWTH * steps if steps else _FIRST_BUDGET
        function = lookup_symbol(module, signature.targets[0]) if signature.targets else None
        try:
            return _Runner(source, samples, budget).run(name, signature, function)
        except Error as error:
            return error
        except Exception as fault:  # A wrong pass may print what nothing else would.
            return Error(f"running it ends with {fault!r}")

    def in_parts(whole: StoredSignature, nodes: list[str]) -> dict[str, Run | Error]:
        """A graph may hold nodes, such as its saver, that must not keep the rest from running."""
        outputs = {key: each for key, each in whole.outputs.items() if _node(key) in nodes}
        name = "..".join(dict.fromkeys([*nodes[:1], *nodes[-1:]]))
        run = attempt(name, replace(whole, outputs=outputs))
        works = isinstance(run, Run) and not all(each.error for each in run.outcomes)
        if works or name in earlier or (half := len(nodes) // 2) == 0:
            return {name: run}
        return in_parts(whole, nodes[:half]) | in_parts(whole, nodes[half:])

    found: dict[str, Run | Error] = {}
    seen = []
    for name, signature in source.signatures.items():
        if signature not in seen:
            seen.append(signature)
            found[name] = attempt(name, signature)
    if not found or tfg.find_function(module, tfg.LIFTED_GRAPH):
        whole = source.whole_graph()
        whole = replace(whole, inputs=dict(sorted(whole.inputs.items())))
        whole = replace(whole, outputs=dict(sorted(whole.outputs.items())))
        found |= in_parts(whole, list(dict.fromkeys(map(_node, whole.outputs))))
    return found


def _node(tensor: str) -> str:
    return tensor.partition(":")[0]


class _Runner:
    """Runs one function on a fresh model."""

    def __init__(self, source: Source, samples: Samples, budget: int) -> None:
        self._source = source
        self._samples = samples
        self._budget = budget
        self._steps = 0
        self._store = Store(source)
        self._context = Context(Options(), self._store)

    def run(self, name: str, signature: StoredSignature, function: Operation | None) -> Run:
        self._store.write(RANDOM, np.zeros(2, np.int64))
        module = start(self._context).checked(import_signature(self._source, signature))
        is_function = function is not None and function.name == func.FUNC
        ports = harness(func.main_of(module), signature, function if is_function else None)
        _freeze_random_streams(module)
        variables = self._fill_variables(module)
        call, inputs = self._callable(module), self._samples.calls(name, ports.inputs)
        initial, outcomes = self._state(variables), []
        for arrays in inputs:
            outcomes.append(outcome := Outcome())
            try:
                results = call(arrays)
            except (Unsupported, StepLimitExceeded):
                raise
            except Error as error:
                outcome.error = error
                continue
            labels = [f"output '{each}'" for each in ports.outputs]
            outcome.outputs = dict(zip(labels, results, strict=False))
            for label, value in self._state(variables).items():
                outcome.state[label] = Change(initial.get(label), value)
            for number, value in zip(ports.updated, results[len(labels) :], strict=True):
                outcome.state[f"the variable in argument {number}"] = Change(arrays[number], value)
        return Run(ports, inputs, outcomes, self._steps)

    def _fill_variables(self, module: Operation) -> list[str]:
        """Gives a value to those that have none, and returns the names of all."""
        names = dict.fromkeys(self._source.variables)
        for op in module.walk(HANDLE, "tf.Variable", "tf.VariableV2"):
            name, type = shared_name(op), op.result.type
            held = tf.subtype(type) or type.with_element(without_ref(type.element))
            names[name] = None
            if name.startswith(HIDDEN):
                continue
            if (value := self._store.on_host(name)) is not None:
                self._samples.remember(name, value)
            else:
                self._store.write(name, self._samples.variable(name, held))
        return [name for name in names if not name.startswith(HIDDEN)]

    def _state(self, variables: Sequence[str]) -> dict[str, Array]:
        values = {f"variable '{name}'": self._store.on_host(name) for name in variables}
        for name, (keys, held) in self._context.host.live_tables().items():
            order = np.argsort(keys, kind="stable") if keys.ndim == 1 else slice(None)
            values[f"the keys of table '{name}'"] = np.array(keys[order])
            values[f"the values of table '{name}'"] = np.array(held[order])
        return {label: value for label, value in values.items() if value is not None}

    def _callable(self, module: Operation) -> Callable[[Sequence[Array]], list[Array]]:
        plain = module.clone()
        run_passes(plain, _FOR_EXECUTOR)
        refuse_unfed(plain)
        if not all(_is_plain(op) for each in func.functions(plain) for op in each.walk()):
            # StableHLO and work for TPUs go the way that `load` takes.
            options = self._context.options
            identity = self._source.digest, "checked", to_text(func.main_of(module))
            return Function(self._context, Definition(options, identity, module.clone))
        executor = Executor(self._context.host, instrument=self._counted)

        def call(arrays: Sequence[Array]) -> list[Array]:
            with self._store.transaction:
                return executor.run(func.main_of(plain), arrays)

        return call

    def _counted(self, op: Operation, step: Step) -> Step:
        def counted(registers: Registers) -> None:
            self._steps += 1
            if self._steps > self._budget:
                raise StepLimitExceeded(f"it has not ended after {self._budget:,} ops")
            step(registers)

        return counted


def _is_plain(op: Operation) -> bool:
    for_devices = op.spec.dialect == "tf_device" or op.name in traits.TPU
    return can_execute(op) and not for_devices and op.name not in traits.COLLECTIVE


def _freeze_random_streams(module: Operation) -> None:
    """Each draw starts its stream anew, so that the order of draws does not matter."""
    run_passes(module, "tfbridge-seed-random-ops")
    for op in module.walk(ASSIGN):
        handle = op.operands[0].defined_by(HANDLE)
        if handle is not None and shared_name(handle).startswith(RANDOM):
            op.erase()
