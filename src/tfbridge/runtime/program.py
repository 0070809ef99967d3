"""One function, compiled for one set of shapes."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from tfbridge.compiler.plans import Plan
from tfbridge.dialects.status import Failure, decode_status
from tfbridge.dialects.tfbridge import ASSUMPTION, INTERRUPT_TYPE
from tfbridge.errors import Error, InvalidInput
from tfbridge.ir import Array
from tfbridge.runtime.host_memory import aligned_empty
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
        self._polls = any(each.kind == "interrupt" for each in plan.arguments)
        self._last_place = places[-1] if places else None
        self._resident = Resident(weights, plan.arguments, Preparation(plan.preparation), places)

    def prepare(self) -> None:
        self._resident.current()

    def __call__(self, arrays: Sequence[Array]) -> list[Array] | Failure:
        """A failed assumption is returned. The variables change only if all has gone well."""
        try:
            results = self.execute([arrays[number] for number in self._inputs])
            # XLA reads the caller's arrays in place. And NumPy's view of a failed result aborts.
            for result in results:
                result.block_until_ready()
        except RuntimeError as fault:
            raise Error(f"XLA failed while running: {str(fault)[:1000]}") from fault
        checks = self._plan.checks
        if checks and (failure := decode_status(self.view(results.pop()).item(), checks)):
            if failure.kind == ASSUMPTION:
                return failure
            raise self.error_of(failure)
        first = len(results) - len(self._updates)
        outputs = list(map(self.on_host, results[:first]))
        for name, value in zip(self._updates, results[first:], strict=True):
            self._store.write(name, value)
        return outputs

    def execute(self, inputs: Sequence[Any]) -> list[Any]:
        arguments = [*inputs, *self._resident.current()]
        return self._interruptibly(arguments) if self._polls else self._dispatch(arguments)

    def _dispatch(self, arguments: Sequence[Any]) -> list[Any]:
        with jax.enable_x64(True):
            return list(self._executable(*arguments))

    def _interruptibly(self, arguments: Sequence[Any]) -> list[Any]:
        """XLA may run a program on the thread that starts it, where Python would miss a signal."""
        assert self._last_place is not None
        flags = aligned_empty(INTERRUPT_TYPE.dims, INTERRUPT_TYPE.dtype)
        flags[:] = 0
        arguments = [*arguments, self._last_place.put(flags)]
        if threading.current_thread() is not threading.main_thread():
            return list(jax.block_until_ready(self._dispatch(arguments)))
        with ThreadPoolExecutor(1) as pool:
            try:
                return list(
                    pool.submit(lambda: jax.block_until_ready(self._dispatch(arguments))).result()
                )
            finally:
                flags[:] = 1

    def on_host(self, result: Any) -> Array:
        return self.view(result).copy()

    def view(self, result: Any) -> Array:
        return np.asarray(result)

    def error_of(self, failure: Failure) -> Exception:
        return InvalidInput(str(failure))
