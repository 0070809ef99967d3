"""Running the work on weights that `tfbridge-split-preparation` has set aside."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable
from functools import cache, cached_property

from tfbridge.analysis.weights import DERIVED, WEIGHT
from tfbridge.dialects import func, tf
from tfbridge.dialects.tf.evaluation import evaluate_with_numpy
from tfbridge.ir import Array, Operation, Parser, Type, Value

_LARGEST_SHARED = 1 << 17


class Preparation:
    """A `@prepare` function, run by NumPy one result at a time so that little is held at once."""

    def __init__(self, function: Operation | str) -> None:
        """Text is parsed only if a result has to be computed."""
        self._given = function
        self._steps = cache(self._find_steps)

    @cached_property
    def _function(self) -> Operation:
        return Parser(self._given).operation() if isinstance(self._given, str) else self._given

    @cached_property
    def _results(self) -> dict[str, Value]:
        keys = [each[DERIVED] for each in func.result_attributes(self._function)]
        return dict(zip(keys, self._function.body.terminator.operands, strict=True))

    def _find_steps(self, key: str) -> tuple[dict[Value, str], list[Operation]]:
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

    def type(self, key: str) -> Type:
        return self._results[key].type

    def inputs(self, key: str) -> list[str]:
        return list(self._steps(key)[0].values())

    def compute(
        self, key: str, read: Callable[[str], Array], shared: dict[Value, Array] | None = None
    ) -> Array:
        """`shared` gains the small values, for other results to reuse while no weight changes."""
        names, ops = self._steps(key)
        shared = {} if shared is None else shared
        values = ChainMap[Value, Array]({}, shared)

        def keep(value: Value, array: Array) -> None:
            (shared if array.nbytes <= _LARGEST_SHARED else values)[value] = array

        for value, name in names.items():
            if value not in shared:
                keep(value, read(name))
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
