"""The Python API: a loaded model, its signatures, and functions cut from its graph."""

from __future__ import annotations

import copy
import os
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tfbridge.compiler.importing import identity_of, import_function, import_signature, tensor_info
from tfbridge.compiler.options import Options
from tfbridge.errors import Error, InvalidInput, Unsupported, did_you_mean, plural
from tfbridge.files import PathLike
from tfbridge.formats.graph_files import SAVED_MODEL
from tfbridge.formats.opening import open_source
from tfbridge.formats.sources import Source, default_signature, endpoints
from tfbridge.formats.stored_model import StoredSignature
from tfbridge.ir import Array, TensorType
from tfbridge.runtime.context import Context
from tfbridge.runtime.definition import Definition, ImportModule
from tfbridge.runtime.faults import explain
from tfbridge.runtime.function import Function
from tfbridge.runtime.inputs import as_tensor, blank, completed, spell_ports
from tfbridge.runtime.startup import Failures, start
from tfbridge.runtime.store import Store
from tfbridge.runtime.variables import UnknownName, Variables

if TYPE_CHECKING:
    import jax

    from tfbridge.export.jax_function import JaxFunction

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
        model = Model(source, options)  # The files are being copied meanwhile.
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
        self.signatures: Mapping[str, Signature] = _Signatures(
            {name: Signature(name, each, self) for name, each in source.signatures.items()}
        )

    def __reduce__(self) -> tuple[object, ...]:
        with self._store.lock:
            state = _Pickled(self._store.written(), self.context.host.dump(), self._failures)
        return Model, (self.source, self.context.options, state)

    def prune(
        self, feeds: Sequence[str] = (), fetches: Sequence[str] = (), targets: Sequence[str] = ()
    ) -> PrunedFunction:
        """The function from the tensors in `feeds` to those in `fetches`, which also runs the
        nodes in `targets`. Tensors are named as TensorFlow names them: `"dense/BiasAdd:0"`."""
        feeds, fetches, targets = map(_listed, (feeds, fetches, targets))
        if self.source.kind != SAVED_MODEL and set() < {*self.source.initializers} <= {*targets}:
            self._hand_over_initializers(is_fed=bool(feeds))
        for name in fetches:
            tensor_info(self.source, name)
        types = [(f"the feed '{name}'", tensor_info(self.source, name).type) for name in feeds]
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
        or of the signature `within`, whose functions may hold the tensors."""
        feeds, fetches = (None if each is None else _listed(each) for each in (feeds, fetches))
        signatures = self.source.signatures
        name = within or default_signature(signatures)
        base = self.signatures[name].stored if within or name in signatures else None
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
                return self._cut_inside(base, feeds, fetches)
        if fetches is None and base is None and not sides[1]:
            raise Unsupported(
                "the model has no signatures, and its graph computes nothing; save it again with "
                "signatures, or name the tensors to feed and fetch"
            )
        return Signature("(graph)", StoredSignature(sides[0], sides[1]), self)

    def _cut_inside(
        self, base: StoredSignature, feeds: Sequence[str] | None, fetches: Sequence[str] | None
    ) -> Signature:
        from tfbridge.export.cuts import cut

        feeds = list(base.inputs if feeds is None else feeds)
        fetches = list(base.outputs if fetches is None else fetches)
        module, stored = cut(partial(import_signature, self.source, base), base, feeds, fetches)
        identity = identity_of(self.source), base.inputs, base.outputs, feeds, fetches
        return Signature("(graph)", stored, self, self._new_function(identity, module.clone))

    def function_between(
        self, feeds: Sequence[str], fetches: Sequence[str], targets: Sequence[str]
    ) -> Function:
        key = tuple(feeds), tuple(fetches), tuple(targets)
        if key not in self._functions:
            source = self.source
            function = self._new_function(
                (identity_of(source), key),
                partial(import_function, source, *key),
                lambda: partial(import_function, source.graph_only(), *key),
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
            self.context, define(secrets.token_hex(), lambda: failures.checked(import_module()))
        )


def _listed(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class PrunedFunction:
    """Takes an array for each feed, and returns a list with one for each fetch."""

    def __init__(self, function: Function, types: Sequence[tuple[str, TensorType]]) -> None:
        self.function = function
        self._types = types
        self._accepted: list[object] = [None] * len(types)

    def __call__(self, *values: Any) -> list[Array]:
        if len(values) != len(self._types):
            wanted = plural(len(self._types), "array")
            raise InvalidInput(
                f"the function takes {wanted}, one for each feed, but got {len(values)}"
            )
        arrays = list(values)
        for number, value in enumerate(values):
            # Most calls are like the last, and need no second look.
            if (
                type(value) is not np.ndarray
                or (value.shape, value.dtype) != self._accepted[number]
            ):
                what, declared = self._types[number]
                array = arrays[number] = as_tensor(value, declared, what)
                if array.dtype != object:
                    self._accepted[number] = array.shape, array.dtype
        try:
            return self.function(arrays)
        except Error:
            raise
        except Exception as fault:
            explain(fault, self.function.import_module)
            raise


class Signature:
    """Takes arrays by name, and returns a dictionary of them."""

    def __init__(
        self, name: str, stored: StoredSignature, model: Model, function: Function | None = None
    ) -> None:
        self.name = name
        self.inputs = {key: each.type for key, each in stored.inputs.items()}
        """Each has a `shape`, with None for a size that may vary, and a `dtype`."""
        self.outputs = {key: each.type for key, each in stored.outputs.items()}
        self.stored = stored
        self._model = model
        self.function = function or model.function_between(*endpoints(stored))
        types = [(f"the input '{key}'", each.type) for key, each in stored.inputs.items()]
        self._call = PrunedFunction(self.function, types)

    def __call__(self, /, *positional: Any, **arrays: Any) -> dict[str, Array]:
        """An only input may also be given without its name."""
        inputs = self.stored.inputs
        if positional or arrays.keys() != inputs.keys():
            arrays = completed(self.name, self.stored, positional, arrays)
        outputs = self._call(*[arrays[name] for name in inputs])
        return dict(zip(self.stored.outputs, outputs, strict=True))

    def warm_up(self, /, **shapes: tuple[int, ...] | Array) -> None:
        """Compiles for inputs of these shapes and loads the weights, but changes no variable.

        An input whose value decides a shape is given as an array, and not as a tuple.
        """
        given = completed(self.name, self.stored, (), shapes)
        arrays = [
            blank(given[name], type) if isinstance(given[name], tuple) else given[name]
            for name, type in self.inputs.items()
        ]
        named = zip(arrays, self.inputs.items(), strict=True)
        self.function.warm_up([as_tensor(a, t, f"the input '{name}'") for a, (name, t) in named])

    def as_jax(self) -> tuple[JaxFunction, dict[str, jax.Array]]:
        """A pure `function(params, **inputs)` for JAX to transform, and the variables' values.

        A failed check makes its floats NaN. If the signature writes variables, their new values
        come under the further output "tfbridge/updates", and the model's own stay as they are.
        """
        from tfbridge.export.jax_function import JaxFunction

        function = JaxFunction(self.name, self.stored, self.function.compiled)
        return function, function.current_params()

    def __reduce__(self) -> tuple[object, ...]:
        return _signature_of, (self._model, self.name)

    def __repr__(self) -> str:
        inputs, outputs = spell_ports(self.stored.inputs), spell_ports(self.stored.outputs)
        return f"<signature {self.name}({inputs}) -> ({outputs})>"


def _signature_of(model: Model, name: str) -> Signature:
    return model.signatures[name]


class _Signatures(Mapping[str, Signature]):
    """A model's signatures by name."""

    def __init__(self, signatures: Mapping[str, Signature]) -> None:
        self._signatures = signatures

    def __getitem__(self, name: str) -> Signature:
        if name not in self._signatures:
            known = ", ".join(self._signatures) or "none, so name its tensors to feed and fetch"
            hint = did_you_mean(str(name), self._signatures)
            raise UnknownName(f"the model has no signature '{name}'; it has {known}{hint}")
        return self._signatures[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._signatures)

    def __len__(self) -> int:
        return len(self._signatures)

    def __repr__(self) -> str:
        return repr(self._signatures)
