"""A function as the compiler sees it, and the artifacts that are built from it and cached."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tfbridge.compiler.options import Options
from tfbridge.compiler.plans import Compilability, Declined
from tfbridge.compiler.progress import announce
from tfbridge.dialects import tf
from tfbridge.forks import Mutex
from tfbridge.ir import Array, CompileError, Operation
from tfbridge.ir.types import dtype_named
from tfbridge.kernels.user_registry import user_kernels
from tfbridge.runtime import background
from tfbridge.runtime.cache import Entry, digest, source_digest
from tfbridge.runtime.context import Context
from tfbridge.runtime.module_image import ModuleImage

if TYPE_CHECKING:
    from tfbridge.compiler.driver import Flattened

ImportModule = Callable[[], Operation]


class Artifact(NamedTuple):
    """What a build gives. The manifest is JSON's kind of data."""

    manifest: Any
    blobs: Sequence[bytes] = ()
    constants: Mapping[str, Array] = {}
    """The large ones that the graph held, which are weights from here on."""


class Definition:
    """One function's IR. It pickles without the model's weights, for the compiler's process."""

    def __init__(
        self,
        options: Options,
        identity: object,
        import_module: ImportModule,
        portable: Callable[[], ImportModule] | None = None,
    ) -> None:
        """The `repr` of `identity` must differ whenever the imported module would.

        `portable` gives an `import_module` that pickles, where that is cheaper than the module.
        """
        self.options = options
        self.identity = identity
        self.import_module = import_module
        self._portable = portable or (lambda: ModuleImage.of(import_module()).load)
        self._flattened: Flattened | Declined | None = None
        self._has_tpu_programs = False
        self._mutex = Mutex()

    def __reduce__(self) -> tuple[Any, ...]:
        return _remembered, (self.options, repr(self.identity), self._portable())

    def flatten(self) -> Flattened | Declined:
        """The function with variables for arguments, which each set of shapes starts from."""
        from tfbridge.compiler.annotations import has_tpu_programs
        from tfbridge.compiler.driver import flatten

        with self._mutex.lock:
            if self._flattened is None:
                announce("importing the graph")
                module = self.import_module()
                self._has_tpu_programs = has_tpu_programs(module)
                try:
                    self._flattened = flatten(module)
                except CompileError as refusal:
                    self._flattened = Declined(refusal)
            return self._flattened

    def compilability(self) -> Compilability:
        from tfbridge.compiler.compilability import compilability

        return compilability(self.flatten())._replace(has_tpu_programs=self._has_tpu_programs)

    def variant(self, label: str, flattened: Flattened) -> Definition:
        """A function made from this one's flattened form, the same one for the same label."""
        made = Definition(self.options, (self.identity, label), self.import_module)
        made._flattened = flattened
        return made


_last_seen: list[Definition] = []


def _remembered(options: Options, identity: object, import_module: ImportModule) -> Definition:
    """The compiler's process gets several requests for one function, and flattens it once."""
    if not any((each.options, each.identity) == (options, identity) for each in _last_seen):
        _last_seen[:] = [Definition(options, identity, import_module)]
    return _last_seen[0]


class Artifacts:
    """Those of one function: from the disk cache, or else built, and then stored there."""

    def __init__(self, context: Context, definition: Definition) -> None:
        self.context = context
        self.definition = definition
        self._op_names: frozenset[str] | None = None

    def get(self, build: Callable[..., Artifact], *arguments: Any) -> Artifact:
        """`build(definition, *arguments)`. The `repr` of the arguments tells it from others."""
        key = self.key(build.__name__, arguments)
        if (artifact := self.stored(key)) is None:
            artifact = self.build(build, *arguments)
            artifact = artifact._replace(manifest=json.loads(json.dumps(artifact.manifest)))
            self.keep(key, artifact)
        return artifact

    def build(self, build: Callable[..., Any], *arguments: Any) -> Any:
        """In the compiler's process, if it is a background job that asks."""
        run = partial(build, self.definition, *arguments)
        return background.in_worker(run) if self.builds_elsewhere else run()

    @property
    def builds_elsewhere(self) -> bool:
        return background.has_worker() and not self.uses_user_kernels

    @property
    def uses_user_kernels(self) -> bool:
        """Such a kernel may depend on anything in the process, which no key could cover."""
        if not user_kernels():
            return False
        if self._op_names is None:
            key = self.key("op names", sorted(user_kernels()))
            if (entry := self.context.cache.get(key)) is None:
                entry = Entry(
                    sorted({op.name for op in self.definition.import_module().walk()}), ()
                )
                self.context.cache.put(key, entry)
            self._op_names = frozenset(entry.manifest)
        return not self._op_names.isdisjoint(user_kernels())

    def key(self, *parts: object) -> str:
        # A pass may bring in an op of TensorFlow's that the user has a kernel for.
        replaced = sorted(name for name in user_kernels() if tf.op_def(name))
        definition = self.definition
        return digest(source_digest(), definition.identity, definition.options, replaced, parts)

    def stored(self, key: str) -> Artifact | None:
        cache, weights = self.context.cache, self.context.weights
        if self.uses_user_kernels or (entry := cache.get(key)) is None:
            return None
        manifest, names = entry.manifest
        if not weights.has_constants(names):
            if (held := cache.get(digest(names))) is None:
                return None
            rows = zip(names, held.manifest, held.blobs, strict=True)
            weights.add_constants(
                {
                    name: np.frombuffer(data, dtype_named(dtype)).reshape(dims)
                    for name, (dtype, dims), data in rows
                }
            )
        return Artifact(manifest, entry.blobs)

    def keep(self, key: str, artifact: Artifact) -> None:
        cache, names = self.context.cache, sorted(artifact.constants)
        self.context.weights.add_constants(artifact.constants)
        if self.uses_user_kernels:
            return
        if names and cache.get(digest(names)) is None:
            arrays = [artifact.constants[name] for name in names]
            layout = [(array.dtype.name, array.shape) for array in arrays]
            cache.put(digest(names), Entry(layout, [each.tobytes() for each in arrays]))
        cache.put(key, Entry([artifact.manifest, names], artifact.blobs))
