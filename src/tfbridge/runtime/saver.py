"""Restoring and saving a model's state, by running its saver's graphs where they compute.

These graphs and the init op run once, so the executor runs them op by op, whatever the options.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import NamedTuple

from tfbridge.compiler.importing import INLINING, import_function
from tfbridge.compiler.plans import HIDDEN
from tfbridge.dialects import func, tf
from tfbridge.errors import Error, Unsupported
from tfbridge.executor import Executor
from tfbridge.formats.checkpoint import Checkpoint
from tfbridge.formats.restore_graph import Saved
from tfbridge.formats.sources import Source
from tfbridge.formats.variables import Entries, Saver, Tables
from tfbridge.ir import Array, Builder, Operation, erase_dead_ops, from_bytes
from tfbridge.kernels.cells import Cell
from tfbridge.kernels.context import HostContext
from tfbridge.runtime.faults import explain

Reader = Callable[[str], Array | None]
"""Gives a variable's value, if it has one."""

_COPIES = ("tf.AssignVariableOp", "tf.LookupTableImport", "tf.LookupTableImportV2")


class State(NamedTuple):
    """Values of variables, and contents of mutable tables."""

    variables: Mapping[str, Array]
    tables: Tables


class Scratch:
    """Variables and tables apart from any model's, for a graph whose effects must not last."""

    def __init__(self, source: Source, read: Reader, read_tables: Callable[[], Tables]) -> None:
        self._read = read
        self._cells: dict[str, Cell] = {}
        self.host = HostContext(source.confinement, read_tables, self._new_variable)

    def _new_variable(self, name: str) -> Cell:
        cell = self._cells[name] = Cell(name)
        if (value := self._read(name)) is not None:
            cell.write(value)
        return cell

    def state(self) -> State:
        """Of the variables and tables that have been touched."""
        values = {name: cell.peek() for name, cell in self._cells.items()}
        variables = {n: v for n, v in values.items() if v is not None and not n.startswith(HIDDEN)}
        return State(variables, self.host.live_tables())


def structured(import_module: Callable[[], Operation]) -> Operation:
    """A module for the executor to run once. Ops that it cannot run are refused here."""
    from tfbridge.compiler.running import run_passes
    from tfbridge.partition.refusals import refuse_unsupported

    try:
        run_passes(module := import_module(), "tfbridge-structure")
    except Error:
        raise
    except Exception as fault:
        explain(fault, import_module)
        raise
    refuse_unsupported(module)
    return module


def run_once(module: Operation, host: HostContext) -> list[Array]:
    """For a structured module whose `@main` has no arguments."""
    return Executor(host).run(func.main_of(module), [])


def computed_state(source: Source, checkpoint: Checkpoint, scratch: Scratch) -> State:
    """What the restore graph sets, beyond what it copies from the checkpoint as it is."""
    saver = source.saver
    assert saver is not None
    module = _inlined(source, saver, saver.restore_op, str(checkpoint.prefix))
    for op in module.walk(*_COPIES):
        maker = op.operands[0].op
        if maker is not None and maker.attributes.get("shared_name") in saver.copied:
            op.erase()
    erase_dead_ops(func.main_of(module))
    scratch.host.offer_checkpoint(checkpoint)
    run_once(structured(module.clone), scratch.host)
    variables, tables = scratch.state()
    return State(
        {name: value for name, value in variables.items() if name not in saver.copied},
        {name: pair for name, pair in tables.items() if name not in saver.copied},
    )


def stored_reader(source: Source) -> Reader:
    return lambda name: source.variables[name].read() if name in source.variables else None


def restored_state(source: Source) -> State:
    """All that the model's own checkpoint restores."""
    read = stored_reader(source)
    variables = {name: value for name in source.variables if (value := read(name)) is not None}
    tables = dict(source.read_tables())
    if source.saver:
        computed = computed_state(source, source.checkpoint, Scratch(source, read, lambda: tables))
        variables.update(computed.variables)
        tables.update(computed.tables)
    return State(variables, tables)


def saved_entries(source: Source, scratch: Scratch) -> Entries:
    """What the save graph would write. Each op that writes returns its operands instead."""
    saver = source.saver
    assert saver is not None
    if not saver.save_op:
        raise Unsupported("the model's saver transforms what it restores, and has no op to save")
    module = _inlined(source, saver, saver.save_op, "checkpoint")
    main, counts = func.main_of(module), []
    for op in module.walk("tf.MergeV2Checkpoints"):
        op.erase()
    for op in [op for op in main.body if op.name == "tf.SaveV2"]:
        counts.append(len(op.operands) - 3)
        for operand in op.operands[1:]:
            func.add_result(main, operand)
        op.erase()
    erase_dead_ops(main)
    results = iter(run_once(structured(module.clone), scratch.host))
    entries = []
    for count in counts:
        keys, slices = (list(map(from_bytes, next(results).flat)) for _ in range(2))
        if not len(keys) == len(slices) == count:
            raise Error("the model's saver does not give each tensor one name")
        entries += [(Saved(*place), next(results)) for place in zip(keys, slices, strict=True)]
    return entries


def _inlined(source: Source, saver: Saver, target: str, prefix: str) -> Operation:
    from tfbridge.compiler.running import run_passes
    from tfbridge.passes.state.variables.handles import forward_handles

    module = import_function(source, [saver.path_tensor], [], [target])
    run_passes(module, INLINING)
    main = func.main_of(module)
    forward_handles(main)
    path = tf.constant(Builder.at_start(main.body), os.fsencode(prefix), tf.string)
    main.body.arguments[0].replace_uses(path)
    func.erase_arguments(main, [0])
    return module
