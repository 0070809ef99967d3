"""A saved `tf.function`, whose arguments choose one of its traces."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tfbridge.formats.objects.traces import StoredTrace
from tfbridge.model.signatures import Recipe, Signature
from tfbridge.runtime.nests import choose_trace, nested

if TYPE_CHECKING:
    import jax

    from tfbridge.export.jax_nests import NestedJaxFunction


class SavedFunction:
    """Takes and returns what the function did in TensorFlow, with arrays for tensors."""

    def __init__(
        self,
        name: str,
        read_traces: Callable[[], Sequence[StoredTrace]],
        flattened: Callable[[str, StoredTrace], Signature],
        recipe: Recipe,
    ) -> None:
        self.__name__ = name
        self._read_traces = read_traces
        self._flattened = flattened
        self._recipe = recipe
        self._signatures: dict[StoredTrace, Signature] = {}

    @cached_property
    def _traces(self) -> Sequence[StoredTrace]:
        return self._read_traces()

    def _signature(self, trace: StoredTrace) -> Signature:
        if trace not in self._signatures:
            self._signatures[trace] = self._flattened(self.__name__, trace)
        return self._signatures[trace]

    def __call__(self, /, *positional: Any, **keywords: Any) -> Any:
        trace, values = choose_trace(self.__name__, self._traces, positional, keywords)
        results = self._signature(trace).in_order(*values)
        return nested(trace.result, results)

    def warm_up(self, /, *positional: Any, **keywords: Any) -> None:
        """Compiles for these arguments, and changes no variable. A shape may stand for a tensor."""
        name, traces = self.__name__, self._traces
        trace, values = choose_trace(name, traces, positional, keywords, takes_shapes=True)
        signature = self._signature(trace)
        signature.warm_up(**dict(zip(signature.inputs, values, strict=True)))

    def as_jax(self, *, updates: bool = False) -> tuple[NestedJaxFunction, dict[str, jax.Array]]:
        """A pure `function(params, *arguments)`, and the values of the variables of all traces.

        With `updates` it returns a pair: the result, and the new values of what the trace writes.
        """
        from tfbridge.export.jax_nests import NestedJaxFunction

        function = NestedJaxFunction(
            self.__name__, self._traces, lambda each: self._signature(each).jax_function(), updates
        )
        return function, function.current_params()

    def __reduce__(self) -> Recipe:
        return self._recipe

    def __repr__(self) -> str:
        lines = dict.fromkeys(f"{self.__name__}{each}" for each in self._traces)
        return f"<function {' | '.join(lines) or f'{self.__name__}, with no trace'}>"
