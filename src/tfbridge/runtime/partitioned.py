"""A function in which the executor runs the host's ops, and calls clusters for the rest."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Protocol

from tfbridge.analysis.callees import module_of
from tfbridge.compiler.progress import announce
from tfbridge.dialects import func, tf_device
from tfbridge.dialects.tf import calls
from tfbridge.executor import Executor, Routine, writes_state
from tfbridge.ir import Array, Operation, Shape, symbol_name
from tfbridge.ir.types import shapes_compatible
from tfbridge.kernels.runners import runs_in_numpy
from tfbridge.runtime.definition import Artifact, Artifacts, Definition
from tfbridge.runtime.module_image import ModuleImage

# A cluster is compiled for its first few shapes as they are. After that, rows are padded.
_EXACT_SHAPES = 4
# One that padding does not help, and that NumPy can run, is not compiled more often than this.
_MOST_SHAPES = 48


class Cluster(Protocol):
    """A function of its own, which routes its calls."""

    def __call__(self, arrays: Sequence[Array]) -> list[Array]: ...
    def prepare_general(self) -> None: ...


def partition(definition: Definition, open_control_flow: bool) -> Artifact:
    from tfbridge.compiler.splitting import cluster_shapes, split
    from tfbridge.partition.refusals import refuse_unsupported

    module = split(definition.import_module(), open_control_flow)
    refuse_unsupported(module)
    return Artifact(cluster_shapes(module), ModuleImage.of(module).blobs)


class PartitionedFunction:
    """Where clusters have a general tier they use it for new shapes. Elsewhere rows are padded."""

    def __init__(
        self,
        artifacts: Artifacts,
        new_cluster: Callable[[Definition], Cluster],
        open_control_flow: bool,
        has_general_tier: bool,
    ) -> None:
        artifact = artifacts.get(partition, open_control_flow)
        announce("planning the host's part")
        module, whole = ModuleImage(artifact.blobs).load(), artifacts.definition
        self._main = func.main_of(module)
        # A launch holds replicas, which must run alone.
        self.writes = writes_state(module) or any(module.walk(tf_device.LAUNCH))
        self._executor = Executor(artifacts.context.host, lambda function: routines[function])

        def cluster(function: Operation, shapes: Sequence[Shape] | None = None) -> Cluster:
            identity = whole.identity, open_control_flow, symbol_name(function), shapes
            return new_cluster(
                Definition(whole.options, identity, partial(_alone, function, shapes))
            )

        routines: dict[Operation, Routine] = {}
        self._typed: list[Cluster] = []
        for call in module.walk(tf_device.CLUSTER_FUNC):
            function = calls.function_of(call, "func")
            if has_general_tier:
                listed = artifact.manifest[symbol_name(function)]
                shapes = [None if each is None else tuple(each) for each in listed]
                self._typed.append(typed := cluster(function, shapes))
                routines[function] = partial(_by_shapes, shapes, typed, cluster(function))
            else:
                routines[function] = _Bucketed(function, cluster(function), self._executor)

    def prepare(self) -> None:
        """What follows a host op has no shapes until that has run, so XLA waits for a call."""
        self._executor.plan(self._main)
        for each in self._typed:
            each.prepare_general()

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        return self._executor.run(self._main, arrays)


def _alone(function: Operation, shapes: Sequence[Shape] | None) -> Operation:
    module = module_of(function)
    main = func.main_of(module)
    for argument, shape in zip(main.body.arguments, shapes or (), strict=False):
        argument.type = argument.type.with_shape(shape)
    func.refresh_type(main)
    return module


def _by_shapes(
    shapes: Sequence[Shape], typed: Cluster, untyped: Cluster, arrays: Sequence[Array]
) -> list[Array]:
    """Inferred shapes let the general tier tune, but a model may break what it declares."""
    fits = all(map(shapes_compatible, [array.shape for array in arrays], shapes))
    return (typed if fits else untyped)(arrays)


class _Bucketed:
    """Keeps the number of programs bounded when the shapes that it is given keep changing."""

    def __init__(self, function: Operation, compiled: Cluster, executor: Executor) -> None:
        self._function = function
        self._compiled = compiled
        self._executor = executor
        self._seen: set[Hashable] = set()
        self._can_pad: dict[Hashable, bool] = {}

    def __call__(self, arrays: Sequence[Array]) -> Sequence[Array]:
        shapes = tuple([array.shape for array in arrays])
        if shapes not in self._seen:
            if len(self._seen) >= _EXACT_SHAPES and (results := self._run_padded(arrays)):
                return results
            if len(self._seen) < _MOST_SHAPES:
                self._seen.add(shapes)
            elif self._runs_in_numpy:
                return self._executor.call(self._function, arrays)
        return self._compiled(arrays)

    @property
    def _runs_in_numpy(self) -> bool:
        return all(
            op.spec.constant
            or op.spec.terminator
            or op.name in calls.REGION_CONTROL_FLOW
            or runs_in_numpy(op)
            for op in self._function.walk()
        )

    def _run_padded(self, arrays: Sequence[Array]) -> list[Array] | None:
        from tfbridge.partition.padding import bucket, keeps_rows_apart, padded

        counts = {len(array) for array in arrays if array.ndim}
        if len(counts) != 1 or not (rows := counts.pop()):
            return None
        shapes = tuple((None, *array.shape[1:]) if array.ndim else () for array in arrays)
        if shapes not in self._can_pad:
            if len(self._can_pad) >= _MOST_SHAPES:
                return None
            self._can_pad[shapes] = keeps_rows_apart(module_of(self._function), shapes)
        if not self._can_pad[shapes]:
            return None
        results = self._compiled([padded(a, bucket(rows)) if a.ndim else a for a in arrays])
        return [result[:rows] for result in results]
