"""One function, compiled for one set of shapes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from tfbridge.compiler.plans import Plan
from tfbridge.dialects.status import decode_status
from tfbridge.errors import InvalidInput, Unsupported
from tfbridge.ir import Array
from tfbridge.runtime.weights import Preparation, Weights
from tfbridge.runtime.xla import Device, Executable


class Program:
    def __init__(
        self,
        executable: Executable,
        plan: Plan,
        updates: Sequence[str],
        weights: Weights,
        places: Sequence[Device],
    ) -> None:
        """`places` has a device, or a sharding, for each argument."""
        self._executable = executable
        self._plan = plan
        self._preparation = Preparation(plan.preparation)
        self._updates = updates
        self._weights = weights
        self._store = weights.store
        self._places = places
        self._inputs = [int(each.name) for each in plan.arguments if each.kind == "input"]
        self._resident: list[jax.Array] = []
        self._resident_version = -1

    def load_weights(self) -> None:
        """Needs the store's lock."""
        arguments = self._plan.arguments
        self._resident = self._weights.resident(arguments, self._preparation, self._places)
        self._resident_version = self._store.version

    def dispatch(self, arrays: Sequence[Array]) -> list[Any]:
        """Starts the work, and hands the variables their new values. Needs the store's lock."""
        store = self._store
        if self._resident_version != store.version:
            self.load_weights()
        with jax.enable_x64(True):
            results = list(self._executable(*[arrays[n] for n in self._inputs], *self._resident))
        if self._updates:
            status = [results.pop()] if self._plan.checks else []
            first = len(results) - len(self._updates)
            failed = any(decode_status(int(each), self._plan.checks) for each in status)
            # After a failure, the results for donated variables are their old values.
            donated = {each.name for each in self._plan.arguments if each.kind == "state"}
            for name, value in zip(self._updates, results[first:], strict=True):
                if not failed or name in donated:
                    store.write(name, value)
            results[first:] = status
        return results

    def collect(self, results: list[Any]) -> list[Array]:
        """Waits for what `dispatch` started."""
        outputs = [np.array(result) for result in results]
        if self._plan.checks and (failure := decode_status(int(outputs.pop()), self._plan.checks)):
            kind = Unsupported if failure.is_assumption else InvalidInput
            raise kind(f"{failure.where}: error: {failure.message}".removeprefix(": "))
        return outputs
