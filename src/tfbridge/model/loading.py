"""A loaded model: its state, and the functions that share it."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from tfbridge.compiler.importing import (
    identity_of,
    import_for_any_shapes,
    import_function,
    import_signature,
    tensor_info,
)
from tfbridge.compiler.opening import open_source
from tfbridge.compiler.options import Options
from tfbridge.errors import Error, InvalidInput, Unsupported, first_few, plural
from tfbridge.files import PathLike
from tfbridge.formats.graph_files import SAVED_MODEL
from tfbridge.formats.objects.graph import ROOT
from tfbridge.formats.objects.traces import StoredTrace
from tfbridge.formats.sources import Source, endpoints
from tfbridge.formats.stored_model import StoredSignature
from tfbridge.gc_pause import paused_gc
from tfbridge.ir import Array
from tfbridge.model.entry_points import (
    NAMES_SHOWN,
    choices,
    default_entry_point,
    find_trace,
    saved_functions,
)
from tfbridge.model.signatures import PrunedFunction, Recipe, Signature, Signatures
from tfbridge.runtime.cache import source_digest
from tfbridge.runtime.context import Context
from tfbridge.runtime.definition import Definition, ImportModule
from tfbridge.runtime.function import Function
from tfbridge.runtime.startup import Failures, start
from tfbridge.runtime.store import Store
from tfbridge.runtime.variables import Variables

_ATTEMPTS = 3


def load(
    path: PathLike,
    host_fallback: bool = True,
    *,
    device: str = "cpu",
    checks: bool = True,
    prefer_tf2xla: bool = False,
    spread_batch: bool = False,
    tier: str | None = None,
    threads: int | None = None,
    tags: str | Iterable[str] | None = None,
    allow_paths: PathLike | Iterable[PathLike] = (),
) -> Model:
    """Opens a SavedModel, MetaGraph, GraphDef or `.mlir` file.

    `device` is "cpu", "gpu" or "tpu". Without `checks`, assertions are dropped and invalid values,
    such as an index out of range, go unnoticed. `prefer_tf2xla` lowers ops by their JAX kernels
    where there is a choice. `tags` choose among the graphs of a SavedModel. With
    `spread_batch`, all devices of the kind share the first dimension of the inputs.

    On the CPU a call runs at once in the general tier, and shapes that repeat are compiled in the
    background. `tier` pins the model to "general" or "compiled", and `threads` bounds the threads
    that compute.

    With `host_fallback`, what XLA cannot compile runs on the host. The model may read only the
    files in its own folder, and the files and folders in `allow_paths`. It keeps a copy of its
    checkpoint and assets, so the folder may change or go once this returns.
    """
    allowed = [allow_paths] if isinstance(allow_paths, (str, os.PathLike)) else list(allow_paths)
    options = Options(host_fallback, device, checks, prefer_tf2xla, spread_batch, threads=threads)
    if tier is None and not options.xla_alone:
        tier = os.environ.get("TFBRIDGE_TIER")
    options = replace(options, tier=tier or "auto")
    for _ in range(_ATTEMPTS):
        source = open_source(path, tags, allowed)
        source.take_snapshot()
        with paused_gc():
            model = Model(source, options)  # The files are being copied meanwhile.
        source_digest()  # The first call needs it, and this thread would only wait.
        if source.confinement.finish():
            return model
    raise Error(f"the files of {path} keep changing; load it once they have been written")


class _Pickled(NamedTuple):
    """What a model has that its files do not."""

    variables: dict[str, Array]
    resources: bytes
    failures: Failures


class Model:
    """Variables and tables live here, and are shared by all its functions."""

    def __init__(self, source: Source, options: Options, state: _Pickled | None = None) -> None:
        self.source = source
        self._store = store = Store(source)
        self.context = Context(options, store)
        self._functions: dict[object, Function] = {}
        host = self.context.host
        if state is None:
            self._failures = start(self.context)
        else:
            self._failures = copy.deepcopy(state.failures)
            host.revive(state.resources)
            for name, value in state.variables.items():
                store.write(name, value)
        self.variables = Variables(store, host, self._failures)
        self.signatures: Mapping[str, Signature] = Signatures(
            {
                name: self._signature(name, each, (Model.entry_point, (self, name)))
                for name, each in source.signatures.items()
            }
        )

    def __reduce__(self) -> tuple[object, ...]:
        with self._store.lock:
            state = _Pickled(self._store.written(), self.context.host.dump(), self._failures)
        return Model, (self.source, self.context.options, state)

    def __repr__(self) -> str:
        parts = [plural(len(self.variables), "variable")]
        functions = [path for path in saved_functions(self.source) if "." not in path]
        for label, names in (("functions", functions), ("signatures", list(self.signatures))):
            if names:
                parts.insert(0, f"{label} {first_few(names, NAMES_SHOWN)}")
        return f"<{self.source.kind} {self.source.confinement.graph_file}: {'; '.join(parts)}>"

    @property
    def root(self) -> Any:
        """The object that was saved, as `tf.saved_model.load` returns it."""
        return self._object(ROOT)

    def __call__(self, /, *positional: Any, **keywords: Any) -> Any:
        """Calls `root`."""
        if not callable(root := self.root):
            raise InvalidInput(f"the model was saved with no __call__; {choices(self.source)}")
        return root(*positional, **keywords)

    def check_started(self) -> None:
        """Raises the failure of the restore op or the init op, which otherwise waits for a call."""
        self._failures.check(self._failures.of_resources)

    def save(self, path: PathLike) -> None:
        """Writes a SavedModel with the variables and tables as they are now, or nothing."""
        from tfbridge.model.saving import save  # It loads the compiler.

        save(self._store, self.variables, Path(path))

    def _object(self, number: int) -> Any:
        return self._objects[number]

    @cached_property
    def _objects(self) -> Mapping[int, Any]:
        from tfbridge.model.objects import Reviver

        def recipe(number: int) -> Recipe:
            return Model._object, (self, number)

        return Reviver(self.variables, self.signatures, self._traced, recipe).revive(self.source)

    def entry_point(self, name: str | None = None) -> Signature:
        """The signature of that name, or else that saved function, with flat inputs and outputs.

        A function is named by its path from `root`, and one of its traces as `path#2`. The default
        is the default signature; with no signatures `__call__`, an only function, or the graph.
        """
        source = self.source
        if name is None and (name := default_entry_point(source)) is None:
            if source.signatures or saved_functions(source):
                raise InvalidInput(
                    f"name what to call, as the model has no default; {choices(source)}"
                )
            return self.cut(None, None)
        if name in self.signatures:
            return self.signatures[name]
        return self._traced(name, find_trace(source, name))

    def _traced(self, name: str, trace: StoredTrace) -> Signature:
        try:
            return self._signature(name, trace.signature, (Model.entry_point, (self, name)))
        except Unsupported as reason:
            raise Unsupported(f"cannot call '{name}': {reason}") from None

    def _signature(self, name: str, stored: StoredSignature, recipe: Recipe) -> Signature:
        return Signature(name, stored, self.function_between(*endpoints(stored)), recipe)

    def prune(
        self,
        feeds: Sequence[str] = (),
        fetches: Sequence[str] = (),
        targets: Sequence[str] = (),
        *,
        within: str | None = None,
    ) -> PrunedFunction:
        """The function from the tensors in `feeds` to those in `fetches`, which also runs the
        nodes in `targets`. Tensors are named as TensorFlow names them: `"dense/BiasAdd:0"`.

        They may lie in the functions that the default signature calls, or the one named `within`.
        """
        feeds, fetches, targets = map(_listed, (feeds, fetches, targets))
        if self.source.kind != SAVED_MODEL and set() < {*self.source.initializers} <= {*targets}:
            self._hand_over_initializers(is_fed=bool(feeds))
        try:
            infos = {name: tensor_info(self.source, name) for name in (*fetches, *feeds)}
        except InvalidInput:
            if targets or self._base(within) is None:
                raise
            inner = self.cut(feeds, fetches, within)
            if (len(inner.inputs), len(inner.outputs)) != (len(feeds), len(fetches)):
                raise InvalidInput("name a tensor that lies in a function only once") from None
            return inner.in_order
        types = [(f"the feed '{name}'", infos[name].type) for name in feeds]
        return PrunedFunction(self.function_between(feeds, fetches, targets), types)

    def _hand_over_initializers(self, is_fed: bool) -> None:
        """TensorFlow leaves those of a bare graph to its caller, who may feed them other data."""
        names = self.source.initialized_resources()
        with self._store.lock:
            self._failures.forget(names)
            if is_fed:
                self.context.host.forget_tables(names)

    def cut(
        self, feeds: Sequence[str] | None, fetches: Sequence[str] | None, within: str | None = None
    ) -> Signature:
        """A signature between tensors. A side that is not given is that of the model as a whole,
        or of the entry point `within`, whose functions may hold the tensors."""
        feeds, fetches = (None if each is None else _listed(each) for each in (feeds, fetches))
        base, recipe = self._base(within), (Model.cut, (self, feeds, fetches, within))
        sides = []
        for names, side in ((feeds, "inputs"), (fetches, "outputs")):
            if names is None:
                sides.append(getattr(base or self.source.whole_graph(), side))
                continue
            try:
                sides.append({each: tensor_info(self.source, each) for each in names})
            except Error:
                if base is None:
                    raise
                return self._cut_inside(base, feeds, fetches, recipe)
        if fetches is None and base is None and not sides[1]:
            raise Unsupported(
                "the model has no signatures, and its graph computes nothing; save it again with "
                "signatures, or name the tensors to feed and fetch"
            )
        return self._signature("(graph)", StoredSignature(sides[0], sides[1]), recipe)

    def _base(self, within: str | None) -> StoredSignature | None:
        """That of the entry point, or of the default one if there is one."""
        name = within or default_entry_point(self.source)
        return None if name is None else self.entry_point(name).stored

    def _cut_inside(
        self,
        base: StoredSignature,
        feeds: Sequence[str] | None,
        fetches: Sequence[str] | None,
        recipe: Recipe,
    ) -> Signature:
        from tfbridge.export.cuts import cut

        feeds = list(base.inputs if feeds is None else feeds)
        fetches = list(base.outputs if fetches is None else fetches)
        module, stored = cut(partial(import_signature, self.source, base), base, feeds, fetches)
        identity = identity_of(self.source), base.inputs, base.outputs, feeds, fetches
        return Signature("(graph)", stored, self._new_function(identity, module.clone), recipe)

    def function_between(
        self,
        feeds: Sequence[str],
        fetches: Sequence[str],
        targets: Sequence[str],
        *,
        any_shapes: bool = False,
    ) -> Function:
        ends = tuple(feeds), tuple(fetches), tuple(targets)
        key, importer = (
            (*ends, any_shapes),
            import_for_any_shapes if any_shapes else import_function,
        )
        if key not in self._functions:
            source = self.source
            function = self._new_function(
                (identity_of(source), key),
                partial(importer, source, *ends),
                lambda: partial(importer, source.graph_only(), *ends),
            )
            self._functions.setdefault(key, function)
        return self._functions[key]

    def _new_function(
        self,
        identity: object,
        import_module: ImportModule,
        portable: Callable[[], ImportModule] | None = None,
    ) -> Function:
        define = partial(Definition, self.context.options)
        if not (failures := self._failures):
            return Function(self.context, define(identity, import_module, portable))
        # A program from the cache would get round the check, so none may be found there.
        return Function(
            self.context, define(os.urandom(32).hex(), lambda: failures.checked(import_module()))
        )


def _listed(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)
