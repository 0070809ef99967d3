"""Two programs in turn, for a function in which the result of a loop decides a shape."""

from collections.abc import Sequence

from tfbridge.compiler.plans import Declined
from tfbridge.compiler.two_stages import first_stage, second_stage
from tfbridge.dialects.status import Failure
from tfbridge.ir import Array
from tfbridge.runtime.compiled import CompiledFunction
from tfbridge.runtime.definition import Artifacts
from tfbridge.runtime.lru import LruTable

_PROGRAMS_KEPT = 128


class StagedFunction:
    """The first program computes those results, and the second is specialised on them."""

    def __init__(self, artifacts: Artifacts, whole: CompiledFunction) -> None:
        self.writes = bool(whole.interface.updates)
        variants = (
            artifacts.definition.variant(stage.__name__, stage(whole.flattened))
            for stage in (first_stage, second_stage)
        )
        self._first, self._second = (
            CompiledFunction(Artifacts(artifacts.context, each)) for each in variants
        )
        self._kept_alive = LruTable[object](_PROGRAMS_KEPT)

    def prepare(self) -> None:
        """The second program has no shapes until the first has run."""

    def __call__(self, arrays: Sequence[Array]) -> list[Array] | Failure:
        sizes = self._run(self._first, arrays)
        return sizes if isinstance(sizes, Failure) else self._run(self._second, [*arrays, *sizes])

    def _run(self, stage: CompiledFunction, arrays: Sequence[Array]) -> list[Array] | Failure:
        if isinstance(program := stage.program(arrays), Declined):
            raise program.error
        self._kept_alive.put(program, program)
        return program(arrays)
