"""A saved function, with all its traces, as a pure JAX function on nests."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import jax

from tfbridge.errors import Error, InvalidInput, as_plain_error, first_few
from tfbridge.export.jax_function import UPDATES, JaxFunction
from tfbridge.formats.objects.traces import StoredTrace
from tfbridge.formats.signature_defs import RAGGED, SPARSE
from tfbridge.runtime.composites import Ragged, Sparse, from_components
from tfbridge.runtime.nests import choose_trace, nested


class NestedJaxFunction:
    """A saved function in JAX: `function(params, *arguments)`.

    Under `jit`, its Python arguments must be static.
    """

    def __init__(
        self,
        name: str,
        traces: Sequence[StoredTrace],
        convert: Callable[[StoredTrace], JaxFunction],
        gives_updates: bool,
    ) -> None:
        """A trace that JAX cannot hold is an error only once it is chosen, unless all are so."""
        self.__name__ = name
        self._traces = traces
        self._gives_updates = gives_updates
        self._functions: dict[StoredTrace, JaxFunction] = {}
        self._refusals: dict[StoredTrace, Error] = {}
        for trace in traces:
            try:
                self._functions[trace] = convert(trace)
            except Error as refusal:
                self._refusals[trace] = as_plain_error(refusal)
        if self._refusals and not self._functions:
            raise self._refusals[traces[0]]

    def current_params(self) -> dict[str, jax.Array]:
        params: dict[str, jax.Array] = {}
        for function in self._functions.values():
            params |= function.current_params(without=params)
        return params

    def __call__(self, params: Mapping[str, Any], /, *positional: Any, **keywords: Any) -> Any:
        if not isinstance(params, Mapping):
            raise InvalidInput("the function takes the dictionary of parameters first")
        trace, values = choose_trace(self.__name__, self._traces, positional, keywords)
        if trace in self._refusals:
            raise as_plain_error(self._refusals[trace])
        outputs = self._functions[trace](params, **dict(zip(trace.inputs, values, strict=True)))
        updates = outputs.pop(UPDATES, {})
        result = nested(trace.result, list(outputs.values()))
        if updates and not self._gives_updates:
            raise InvalidInput(
                f"with these arguments '{self.__name__}' changes {first_few(list(updates))}; "
                "use as_jax(updates=True), whose function returns the new values too"
            )
        return (result, updates) if self._gives_updates else result


def _rebuilt(kind: str, _: None, parts: Sequence[Any]) -> Any:
    return from_components(kind, parts)


jax.tree_util.register_pytree_node(
    Ragged, lambda x: ((x.values, x.row_splits), None), partial(_rebuilt, RAGGED)
)
jax.tree_util.register_pytree_node(
    Sparse, lambda x: ((x.indices, x.values, x.dense_shape), None), partial(_rebuilt, SPARSE)
)
