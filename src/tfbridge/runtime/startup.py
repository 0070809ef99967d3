"""What `load` does before anything sees a variable: it restores, and then runs the init op.

Should either fail, functions that need nothing of it still work, and the others report the failure.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

from tfbridge.compiler.importing import identity_of, import_function
from tfbridge.dialects import tf
from tfbridge.errors import Error, Unsupported
from tfbridge.formats.sources import Source
from tfbridge.ir import Operation
from tfbridge.kernels.context import shared_name
from tfbridge.runtime.context import Context
from tfbridge.runtime.definition import Artifact, Artifacts, Definition
from tfbridge.runtime.module_image import ModuleImage
from tfbridge.runtime.saver import Scratch, computed_state, run_once, stored_reader, structured


@dataclass
class Failures:
    """The resources that were left unready, each with the kind of error and its message."""

    of_resources: dict[str, tuple[type[Error], str]] = field(default_factory=dict)
    of_model: tuple[type[Error], str] | None = None
    """For an init op that sets up no resource, and only tests something."""

    def __bool__(self) -> bool:
        return bool(self.of_resources or self.of_model)

    def record(self, names: Iterable[str], step: str, fault: Error) -> None:
        for name in names:
            self.of_resources.setdefault(name, _described(step, fault))

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self.of_resources.pop(name, None)

    def check(self, names: Iterable[str]) -> None:
        failures = filter(None, (self.of_model, *map(self.of_resources.get, names)))
        for kind, message in failures:
            raise kind(message)

    def checked(self, module: Operation) -> Operation:
        makers = (op for op in module.walk() if _makes_resource(op))
        self.check(map(shared_name, makers))
        return module


def _makes_resource(op: Operation) -> bool:
    return "shared_name" in op.attributes or any(map(tf.is_resource, op.result_types))


def _described(step: str, fault: Error) -> tuple[type[Error], str]:
    kind = Unsupported if isinstance(fault, Unsupported) else Error
    return kind, f"{fault}\n  note: this happened in the model's {step}, when it was loaded"


def start(context: Context) -> Failures:
    source, store, host, failures = context.store.source, context.store, context.host, Failures()
    if source.saver:
        try:
            scratch = Scratch(source, stored_reader(source), source.read_tables)
            variables, tables = computed_state(source, source.checkpoint, scratch)
            host.restore_tables(tables)
            for name, value in variables.items():
                store.write(name, value.copy())
        except Error as fault:
            failures.record(source.saver.computed or source.variables, "restore op", fault)
    if source.needs_initializing:
        module = None
        try:
            module = _init_op(context, failures)
            with store.lock:
                run_once(module, host)
        except Error as fault:
            names = source.initialized_resources()
            failures.record(names, "init op", fault)
            if module and not names:
                failures.of_model = _described("init op", fault)
    return failures


def _init_op(context: Context, failures: Failures) -> Operation:
    """From the cache, so that a warm start needs no pass."""
    source = context.store.source
    if failures:
        return structured(lambda: failures.checked(import_initializers(source)))
    identity = identity_of(source), "init op", list(source.initializers)
    definition = Definition(context.options, identity, partial(import_initializers, source))
    return ModuleImage(Artifacts(context, definition).get(_structure_init_op).blobs).load()


def _structure_init_op(definition: Definition) -> Artifact:
    return Artifact(None, ModuleImage.of(structured(definition.import_module)).blobs)


def import_initializers(source: Source) -> Operation:
    return import_function(source, [], [], source.initializers)
