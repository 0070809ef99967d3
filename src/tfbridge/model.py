"""The Python API: a loaded model, its signatures, and functions cut from its graph.

Members that start with an underscore are hidden from users, not from the rest of this package.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from tfbridge.compiler.importing import import_function, import_signature, tensor_info
from tfbridge.compiler.options import Options
from tfbridge.errors import Error, InvalidInput, did_you_mean, plural
from tfbridge.files import PathLike
from tfbridge.formats.opening import open_source
from tfbridge.formats.sources import Source, default_signature, endpoints
from tfbridge.formats.stored_model import StoredSignature
from tfbridge.ir import Array, TensorType
from tfbridge.runtime.cache import DiskCache
from tfbridge.runtime.fallback import FallingBack
from tfbridge.runtime.faults import explain
from tfbridge.runtime.function import Context, Function
from tfbridge.runtime.inputs import as_tensor, blank, completed, spell_ports
from tfbridge.runtime.store import Store
from tfbridge.runtime.variables import UnknownName, Variables
from tfbridge.runtime.weights import Weights

if TYPE_CHECKING:
    import jax

    from tfbridge.export.jax_function import JaxFunction


def load(
    path: PathLike,
    host_fallback: bool = True,
    *,
    device: str = "cpu",
    checks: bool = True,
    prefer_tf2xla: bool = False,
    spread_batch: bool = False,
    tags: str | Iterable[str] | None = None,
    allow_paths: PathLike | Iterable[PathLike] = (),
) -> Model:
    """Opens a SavedModel, MetaGraph, GraphDef or `.mlir` file. Each call compiles what it needs.

    `device` is "cpu", "gpu" or "tpu". Without `checks`, assertions are dropped and invalid values,
    such as an index out of range, go unnoticed. `prefer_tf2xla` lowers ops by their JAX kernels
    where there is a choice. `tags` choose among the graphs of a SavedModel. With
    `spread_batch`, all devices of the kind share the first dimension of the inputs.

    With `host_fallback`, what XLA cannot compile runs on the host. The model may read only the
    files in its own folder, and the files and folders in `allow_paths`.
    """
    allowed = [allow_paths] if isinstance(allow_paths, (str, os.PathLike)) else list(allow_paths)
    source = open_source(path, tags, allowed)
    return Model(source, Options(host_fallback, device, checks, prefer_tf2xla, spread_batch))


class Model:
    """Variables live here, and are shared by all its functions."""

    def __init__(self, source: Source, options: Options) -> None:
        self._source = source
        store = Store(source)
        self._context = Context(options, Weights(store), DiskCache(), self._initialize)
        self._functions: dict[object, FallingBack] = {}
        self._is_initialized = False
        self.variables = Variables(store)
        self.signatures: Mapping[str, Signature] = _Signatures(
            {name: Signature(name, each, self) for name, each in source.signatures.items()}
        )

    def prune(
        self, feeds: Sequence[str] = (), fetches: Sequence[str] = (), targets: Sequence[str] = ()
    ) -> PrunedFunction:
        """The function from the tensors in `feeds` to those in `fetches`, which also runs the
        nodes in `targets`. Tensors are named as TensorFlow names them: `"dense/BiasAdd:0"`."""
        feeds, fetches, targets = map(_listed, (feeds, fetches, targets))
        if targets and set(self._source.initializers) <= set(targets):
            self._is_initialized = True  # The caller runs them, perhaps with feeds.
        for name in fetches:
            tensor_info(self._source, name)
        types = [(f"the feed '{name}'", tensor_info(self._source, name).type) for name in feeds]
        return PrunedFunction(self._function(feeds, fetches, targets), types)

    def _cut(
        self, feeds: Sequence[str] | None, fetches: Sequence[str] | None, within: str | None = None
    ) -> Signature:
        """A signature between tensors. A side that is not given is that of the model as a whole,
        or of the signature `within`, whose functions may hold the tensors."""
        feeds, fetches = (None if each is None else _listed(each) for each in (feeds, fetches))
        signatures = self._source.signatures
        name = within or default_signature(signatures)
        base = self.signatures[name]._stored if within or name in signatures else None
        sides = []
        for names, side in ((feeds, "inputs"), (fetches, "outputs")):
            if names is None:
                sides.append(getattr(base or self._source.whole_graph(), side))
                continue
            try:
                sides.append({each: tensor_info(self._source, each) for each in names})
            except Error:
                if base is None:
                    raise
                return self._cut_inside(base, feeds, fetches)
        return Signature("(graph)", StoredSignature(sides[0], sides[1]), self)

    def _cut_inside(
        self, base: StoredSignature, feeds: Sequence[str] | None, fetches: Sequence[str] | None
    ) -> Signature:
        from tfbridge.export.cuts import cut

        feeds = list(base.inputs if feeds is None else feeds)
        fetches = list(base.outputs if fetches is None else fetches)
        module, stored = cut(partial(import_signature, self._source, base), base, feeds, fetches)
        identity = self._source.digest, base.inputs, base.outputs, feeds, fetches
        return Signature(
            "(graph)", stored, self, FallingBack(self._context, identity, module.clone)
        )

    def _function(
        self, feeds: Sequence[str], fetches: Sequence[str], targets: Sequence[str]
    ) -> FallingBack:
        key = tuple(feeds), tuple(fetches), tuple(targets)
        if key not in self._functions:
            import_module = partial(import_function, self._source, *key)
            self._functions[key] = FallingBack(
                self._context, (self._source.digest, key), import_module
            )
        return self._functions[key]

    def _initialize(self) -> None:
        if self._source.initializers and not self._is_initialized:
            self._is_initialized = True
            try:
                self.prune(targets=self._source.initializers)()
            except BaseException:
                self._is_initialized = False  # The next call reports the same fault.
                raise


def _listed(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


class PrunedFunction:
    """Takes an array for each feed, and returns a list with one for each fetch."""

    def __init__(self, function: Function, types: Sequence[tuple[str, TensorType]]) -> None:
        self._function = function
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
            return self._function(arrays)
        except Error:
            raise
        except Exception as fault:
            explain(fault, self._function.import_module)
            raise


class Signature:
    """Takes arrays by name, and returns a dictionary of them."""

    def __init__(
        self, name: str, stored: StoredSignature, model: Model, function: FallingBack | None = None
    ) -> None:
        self.name = name
        self.inputs = {key: each.type for key, each in stored.inputs.items()}
        """Each has a `shape`, with None for a size that may vary, and a `dtype`."""
        self.outputs = {key: each.type for key, each in stored.outputs.items()}
        self._stored = stored
        self._function = function or model._function(*endpoints(stored))
        types = [(f"the input '{key}'", each.type) for key, each in stored.inputs.items()]
        self._call = PrunedFunction(self._function, types)

    def __call__(self, /, *positional: Any, **arrays: Any) -> dict[str, Array]:
        """An only input may also be given without its name."""
        inputs = self._stored.inputs
        if positional or arrays.keys() != inputs.keys():
            arrays = completed(self.name, self._stored, positional, arrays)
        outputs = self._call(*[arrays[name] for name in inputs])
        return dict(zip(self._stored.outputs, outputs, strict=True))

    def warm_up(self, /, **shapes: tuple[int, ...] | Array) -> None:
        """Compiles for inputs of these shapes and loads the weights, but changes no variable.

        An input whose value decides a shape is given as an array, and not as a tuple.
        """
        given = completed(self.name, self._stored, (), shapes)
        arrays = [
            blank(given[name], type) if isinstance(given[name], tuple) else given[name]
            for name, type in self.inputs.items()
        ]
        named = zip(arrays, self.inputs.items(), strict=True)
        self._function.warm_up([as_tensor(a, t, f"the input '{name}'") for a, (name, t) in named])

    def as_jax(self) -> tuple[JaxFunction, dict[str, jax.Array]]:
        """A pure `function(params, **inputs)` for JAX to transform, and the variables' values.

        It makes no run-time checks. If the signature writes variables, their new values come
        under the further output "tfbridge/updates", and the model's own stay as they are.
        """
        from tfbridge.export.jax_function import JaxFunction

        function = JaxFunction(self.name, self._stored, self._function)
        return function, function.current_params()

    def __repr__(self) -> str:
        inputs, outputs = spell_ports(self._stored.inputs), spell_ports(self._stored.outputs)
        return f"<signature {self.name}({inputs}) -> ({outputs})>"


class _Signatures(Mapping[str, Signature]):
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
