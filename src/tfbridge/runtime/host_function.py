"""Functions that use the host for what XLA cannot compile."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial

from tfbridge.compiler.splitting import module_of, split
from tfbridge.dialects import func, tf_device
from tfbridge.dialects.tf.calls import REGION_CONTROL_FLOW
from tfbridge.ir import Array, Operation
from tfbridge.kernels.runners import runs_in_numpy
from tfbridge.partition.padding import bucket, keeps_rows_apart, padded
from tfbridge.partition.refusals import refuse_unsupported
from tfbridge.runtime.executor import Executor, Routine
from tfbridge.runtime.fallback import FallingBack
from tfbridge.runtime.function import Context, Function

# A cluster is compiled for its first few shapes as they are. After that, rows are padded.
_EXACT_SHAPES = 4
# One that padding does not help, and that NumPy can run, is not compiled more often than this.
_MOST_SHAPES = 48


class HostFunction:
    def __init__(
        self,
        context: Context,
        identity: object,
        import_module: Callable[[], Operation],
        open_control_flow: bool,
    ) -> None:
        self._context = context
        self._identity = identity, open_control_flow
        self._open_control_flow = open_control_flow
        module = split(import_module, open_control_flow)
        refuse_unsupported(module)
        self._main = func.main_of(module)
        self._executor = Executor(context.host, self._cluster)

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        with self._context.weights.store.lock:
            return self._executor.run(self._main, arrays)

    def _cluster(self, function: Operation) -> Routine:
        identity = self._identity, tf_device.CLUSTER, function.attributes["sym_name"]
        kind = Function if self._open_control_flow else partial(FallingBack, is_cluster=True)
        compiled = kind(self._context, identity, partial(module_of, function))
        return _Cluster(function, compiled, self._executor)


class _Cluster:
    """Keeps the number of programs bounded when the shapes that it is given keep changing."""

    def __init__(self, function: Operation, compiled: Function, executor: Executor) -> None:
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

    @cached_property
    def _runs_in_numpy(self) -> bool:
        return all(
            op.spec.constant
            or op.spec.terminator
            or op.name in REGION_CONTROL_FLOW
            or runs_in_numpy(op)
            for op in self._function.walk()
        )

    def _run_padded(self, arrays: Sequence[Array]) -> list[Array] | None:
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
