"""Compiling and running a program on a mesh of devices."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import NamedSharding, PartitionSpec

from tfbridge.compiler.plans import RANDOM, Argument, Plan
from tfbridge.dialects.stablehlo.custom_calls import host_calls
from tfbridge.dialects.status import Failure
from tfbridge.dialects.tfbridge import HOST_FAULT
from tfbridge.errors import Error
from tfbridge.ir import Array, Operation, Type
from tfbridge.kernels.module_call import call_module
from tfbridge.legalize.devices.mesh import REPLICA, Mesh
from tfbridge.runtime import xla
from tfbridge.runtime.cells import host_view
from tfbridge.runtime.program import Program
from tfbridge.runtime.replicas.devices import choose_devices
from tfbridge.runtime.replicas.transfers import Transfers, current_hosts

if TYPE_CHECKING:
    from tfbridge.runtime.context import Context


class Spread:
    """The devices of a program: those that its annotations ask for, or else all, by batch."""

    def __init__(self, plan: Plan, context: Context) -> None:
        self._plan, self._context = plan, context
        kind = context.options.device
        self._mesh = Mesh(*plan.mesh) if plan.mesh else Mesh(jax.device_count(kind))
        self.devices = choose_devices(kind, self._mesh.size) if plan.mesh else jax.devices(kind)
        self.is_local = all(each.process_index == jax.process_index(kind) for each in self.devices)
        self.can_be_stored = jax.process_count(kind) == 1
        self.transfers: Transfers | None = None
        self.may_miss_signals = False
        """XLA may keep the thread that starts a program, and call back only on others."""
        axes = self._mesh.axes
        self._grid = jax.sharding.Mesh(np.reshape(self.devices, list(axes.values())), list(axes))
        self._whole = NamedSharding(self._grid, PartitionSpec())
        self._by_batch = NamedSharding(self._grid, PartitionSpec(REPLICA))

    def compile(self, module: Operation, types: Sequence[Type]) -> Any:
        pairs = list(zip(self._plan.arguments, types, strict=True))
        callbacks = {}
        if calls := host_calls(module):
            self.can_be_stored = False
            me, cores = jax.process_index(self._context.options.device), self._mesh.cores
            local = [n for n, each in enumerate(self.devices[::cores]) if each.process_index == me]
            self.transfers = Transfers(calls, cores, local)
            callbacks = self.transfers.callbacks
            self.may_miss_signals = any(module.walk("stablehlo.while"))

        def main(*arguments: jax.Array) -> Any:
            # Only inside a program may the shares of a batch be unequal.
            placed = [
                jax.lax.with_sharding_constraint(x, self._by_batch) if self._is_batch(*pair) else x
                for x, pair in zip(arguments, pairs, strict=True)
            ]
            return call_module(module, placed, callbacks)

        shardings = [self._sharding(*pair) for pair in pairs]
        inputs = [n for n, (each, _) in enumerate(pairs) if each.kind == "input" and self.is_local]
        return xla.compile_call(main, module, shardings, self._whole, inputs)

    def _is_batch(self, argument: Argument, type: Type) -> bool:
        return not self._plan.mesh and argument.kind == "input" and type.dims[:1] > (1,)

    def _sharding(self, argument: Argument, type: Type) -> NamedSharding | None:
        """None leaves it to the annotations, so that each core holds only its part of a weight."""
        if self._is_batch(argument, type) and not type.dims[0] % self._mesh.size:
            return self._by_batch
        return None if self._mesh.cores > 1 and argument.kind != "state" else self._whole

    def program(self, executable: Any, updates: Sequence[str]) -> Program:
        store = self._context.store
        if not self.is_local and any(each.name == RANDOM for each in self._plan.arguments):
            # All processes must draw the same numbers, for their variables to stay alike.
            words = np.array(store.on_host(RANDOM)).view(np.int32)
            agreed = np.array(multihost_utils.broadcast_one_to_all(words)).view(np.int64)
            with store.lock:
                store.write(RANDOM, agreed)
        return _SpreadProgram(executable, self._plan, updates, self._context, self)


class _SpreadProgram(Program):
    """A program on a mesh. Two that met in different orders on two devices would wait for ever."""

    def __init__(
        self, executable: Any, plan: Plan, updates: Sequence[str], context: Context, spread: Spread
    ) -> None:
        self._places = list(map(xla.Place, executable.input_shardings[0]))
        super().__init__(executable, plan, updates, context.weights, self._places)
        self.writes = True  # So it runs alone.
        self._is_local, self._may_miss_signals = spread.is_local, spread.may_miss_signals
        self._starter = ThreadPoolExecutor(1)
        self._transfers, self._is_alone = spread.transfers, len(spread.devices) == 1

    def execute(self, inputs: Sequence[Any]) -> list[Any]:
        run: Callable[[], list[Any]] = partial(self._finished, inputs)
        if self._may_miss_signals and threading.current_thread() is threading.main_thread():
            run = partial(self._on_another_thread, run)
        return self._transfers.run(run) if self._transfers else run()

    def _on_another_thread(self, run: Callable[[], list[Any]]) -> list[Any]:
        started = self._starter.submit(run)
        try:
            return started.result()
        finally:
            wait([started])  # After a second Ctrl-C, it must not meet the hosts of the next call.

    def _finished(self, inputs: Sequence[Any]) -> list[Any]:
        if self._is_local:
            return [each.block_until_ready() for each in super().execute(inputs)]
        placed = [place.put(each) for each, place in zip(inputs, self._places, strict=False)]
        try:
            return list(jax.block_until_ready(super().execute(placed)))
        except (RuntimeError, ValueError) as fault:
            raise Error(
                f"the step failed between processes, so a peer may be lost: {str(fault)[:500]}; "
                "start them all again, from saved variables"
            ) from fault

    def on_host(self, result: Any) -> Array:
        """What goes to the executor is no copy, and may become a variable where it lies."""
        if current_hosts.get(None):
            return host_view(result, self.view(result))
        return super().on_host(result)

    def view(self, result: Any) -> Array:
        """Every device has all of it, and JAX is slow to find that out."""
        return np.asarray(result if self._is_alone else result.addressable_data(0))

    def error_of(self, failure: Failure) -> Exception:
        fault = current_hosts.get().rendezvous.failure if failure.kind == HOST_FAULT else None
        return fault if isinstance(fault, Exception) else super().error_of(failure)
