"""Weights on the device, and those derived from them by a program's preparation function."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from tfbridge.analysis.weights import CONSTANT, WEIGHT
from tfbridge.compiler.plans import Argument
from tfbridge.dialects import func, tf
from tfbridge.dialects.tf.evaluation import evaluate_with_numpy
from tfbridge.ir import Array, Operation, Parser, Value
from tfbridge.passes.specialize.split_preparation import DERIVED
from tfbridge.runtime.store import Store, uninitialized

if TYPE_CHECKING:
    import jax

    from tfbridge.runtime.xla import Device

_LARGEST_SHARED = 1 << 17


class Preparation:
    """A `@prepare` function, run by NumPy one result at a time so that little is held at once."""

    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def _function(self) -> Operation:
        return Parser(self.text).operation()

    @cached_property
    def _results(self) -> dict[str, Value]:
        keys = [each[DERIVED] for each in func.result_attributes(self._function)]
        return dict(zip(keys, self._function.body.terminator.operands, strict=True))

    def _steps(self, key: str) -> tuple[dict[Value, str], list[Operation]]:
        names, weights, ops = func.argument_attributes(self._function), {}, set()
        pending = [self._results[key]]
        while pending:
            value = pending.pop()
            if value.op is None:
                weights[value] = names[value.index][WEIGHT]
            elif value.op not in ops:
                ops.add(value.op)
                pending += value.op.operands
        return weights, sorted(ops, key=self._positions.__getitem__)

    @cached_property
    def _positions(self) -> dict[Operation, int]:
        return {op: position for position, op in enumerate(self._function.body)}

    def inputs(self, key: str) -> list[str]:
        return list(self._steps(key)[0].values())

    def compute(
        self, key: str, weights: Weights, shared: dict[Value, Array] | None = None
    ) -> Array:
        """`shared` gains the small values, for other results to reuse while no weight changes."""
        names, ops = self._steps(key)
        shared = {} if shared is None else shared
        values = ChainMap[Value, Array]({}, shared)

        def keep(value: Value, array: Array) -> None:
            (shared if array.nbytes <= _LARGEST_SHARED else values)[value] = array

        for value, name in names.items():
            if value not in shared:
                keep(value, weights.on_host(name))
        for op in (each for each in ops if not all(r in shared for r in each.results)):
            if (constant := tf.constant_array(op.results[0])) is not None:
                results: list[Array] | None = [constant]
            else:
                results = evaluate_with_numpy(op, [values[each] for each in op.operands])
            if results is None:
                raise op.error(f"cannot work on the weights {', '.join(names.values())}")
            for value, array in zip(op.results, results, strict=True):
                keep(value, array)
        return values[self._results[key]]


class Weights:
    """Shared by all programs of a model, so that a new input shape costs no second copy."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._constants: dict[str, Array] = {}
        self._resident: dict[str, jax.Array] = {}
        self._derived_from: dict[str, dict[str, int]] = {}

    def has_constants(self, names: Iterable[str]) -> bool:
        return all(name in self._constants for name in names)

    def add_constants(self, constants: Mapping[str, Array]) -> None:
        self._constants = {**constants, **self._constants}

    def on_host(self, name: str) -> Array:
        value = self._constants[name] if name.startswith(CONSTANT) else self.store.on_host(name)
        if value is None:
            raise uninitialized(name)
        return value

    def on_device(self, name: str, device: Device) -> jax.Array:
        from tfbridge.runtime.xla import lies_on, to_device

        if not name.startswith(CONSTANT):
            return self.store.on_device(name, device)
        if name not in self._resident or not lies_on(self._resident[name], device):
            self._resident[name] = to_device(self._constants[name], device)
        return self._resident[name]

    def resident(
        self, arguments: Iterable[Argument], preparation: Preparation, places: Iterable[Device]
    ) -> list[jax.Array]:
        """The value of each argument but the inputs."""
        shared: dict[Value, Array] = {}
        return [
            self._derived(each.name, preparation, device, shared)
            if each.kind == "derived"
            else self.on_device(each.name, device)
            for each, device in zip(arguments, places, strict=True)
            if each.kind != "input"
        ]

    def _derived(
        self, key: str, preparation: Preparation, device: Device, shared: dict[Value, Array]
    ) -> jax.Array:
        """Worked out again if any variable that it comes from has been written since."""
        from tfbridge.runtime.xla import lies_on, to_device

        versions = self._derived_from.get(key)
        is_stale = versions is None or any(
            self.store.written_at(n) != v for n, v in versions.items()
        )
        if is_stale or not lies_on(self._resident[key], device):
            self._resident[key] = to_device(preparation.compute(key, self, shared), device)
            self._derived_from[key] = {n: self.store.written_at(n) for n in preparation.inputs(key)}
            for name in self._derived_from[key]:
                self.store.release(name)
        return self._resident[key]
