"""One function, compiled for one set of shapes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from tfbridge.compiler.plans import Plan
from tfbridge.dialects.status import Failure, decode_status
from tfbridge.dialects.tfbridge import ASSUMPTION
from tfbridge.errors import Error, InvalidInput
from tfbridge.ir import Array
from tfbridge.runtime.preparation import Preparation
from tfbridge.runtime.weights import Resident, Weights
from tfbridge.runtime.xla import Executable, Place


class Program:
    """An XLA executable, with the weights that it takes and the variables that it writes."""

    def __init__(
        self,
        executable: Executable,
        plan: Plan,
        updates: Sequence[str],
        weights: Weights,
        places: Sequence[Place],
    ) -> None:
        """`places` has one for each argument."""
        self.writes = bool(updates)
        self._executable = executable
        self._plan = plan
        self._updates = updates
        self._store = weights.store
        self._inputs = [int(each.name) for each in plan.arguments if each.kind == "input"]
        self.resident = Resident(weights, plan.arguments, Preparation(plan.preparation), places)

    def prepare(self) -> None:
        self.resident.current()

    def __call__(self, arrays: Sequence[Array]) -> list[Array] | Failure:
        """A failed assumption is returned. The variables change only if all has gone well."""
        try:
            results = self.execute([arrays[number] for number in self._inputs])
            if self._plan.checks and (
                failure := decode_status(int(np.asarray(results.pop())), self._plan.checks)
            ):
                if failure.kind == ASSUMPTION:
                    return failure
                raise self.error_of(failure)
            first = len(results) - len(self._updates)
            outputs = [np.array(result) for result in results[:first]]
            # XLA reads the caller's arrays in place, so it must be done before we return.
            updates = [result.block_until_ready() for result in results[first:]]
        except RuntimeError as fault:
            raise Error(f"XLA failed while running: {str(fault)[:1000]}") from fault
        for name, value in zip(self._updates, updates, strict=True):
            self._store.write(name, value)
        return outputs

    def execute(self, inputs: Sequence[Any]) -> list[Any]:
        with jax.enable_x64(True):
            return list(self._executable(*inputs, *self.resident.current()))

    def error_of(self, failure: Failure) -> Exception:
        return InvalidInput(str(failure))
