"""Outside compilation: the host's part of a program, which its devices call in mid-run."""

from __future__ import annotations

import itertools
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import jax
import numpy as np

from tfbridge.dialects.stablehlo.custom_calls import HOST_MODULE, KEY
from tfbridge.dialects.status import Failure
from tfbridge.dialects.tf.ops.xla.host_compute import HOST_FUNCTION
from tfbridge.dialects.tfbridge import HOST_FAULT
from tfbridge.executor import Executor
from tfbridge.ir import Array, Operation, error_at, parse_module

if TYPE_CHECKING:
    from tfbridge.runtime.context import Context

_FAULTS_KEPT = 256

# An exception cannot pass through a program, where other replicas would wait for ever. Its number
# goes instead, and ends the program as a failed check does.
_faults: dict[int, Exception] = {}
_fault_numbers = itertools.count(1)
_turn = threading.Lock()


def host_fault(failure: Failure) -> Exception | None:
    """What lies behind a failed check, if that was raised on this process's host."""
    return _faults.pop(failure.detail, None) if failure.kind == HOST_FAULT else None


def callbacks(
    calls: Sequence[Operation], context: Context
) -> dict[str, Callable[..., list[Array]]]:
    """By key."""
    if not context.options.host_fallback:
        raise error_at(calls[0].location, "outside compilation needs host fallback, which is off")
    return {call.attributes[KEY]: _HostCall(call, context) for call in calls}


class _HostCall:
    """The Python side of one call from a device to its host."""

    def __init__(self, call: Operation, context: Context) -> None:
        module = parse_module(call.attributes[HOST_MODULE], HOST_MODULE, allow_unregistered=True)
        from tfbridge.partition.refusals import refuse_unsupported  # It loads the passes.

        refuse_unsupported(module)
        function = module.body.symbol(HOST_FUNCTION)
        assert function is not None
        self._function = function
        self._sizes = [type.size for type in call.result_types]
        self._executor = Executor(context.host)
        self._process = jax.process_index(), jax.process_count()

    def __call__(self, is_caller: Array, token: Array, *operands: Array) -> list[Array]:
        fault = int(token) if is_caller else 0
        if is_caller and not fault:
            with _turn:
                try:
                    return self._run([np.array(each) for each in (token, *operands)])
                except Exception as error:
                    fault = self._record(error)
        return [_as_bytes(np.int32(fault)), *(np.zeros(n, np.uint8) for n in self._sizes[1:])]

    def _run(self, operands: Sequence[Array]) -> list[Array]:
        results = list(map(_as_bytes, self._executor.run(self._function, operands)))
        if [each.size for each in results] != self._sizes:
            raise error_at(self._function.location, "outside compilation gave an unforeseen shape")
        return results

    def _record(self, error: Exception) -> int:
        process, processes = self._process
        number: int = next(_fault_numbers) * processes + process
        _faults[number] = error
        if len(_faults) > _FAULTS_KEPT:
            del _faults[next(iter(_faults))]
        return number


def _as_bytes(array: Array | np.int32) -> Array:
    return np.frombuffer(array.tobytes(), np.uint8)
