"""Functions of a model that take a flat list of arrays, by position or by name."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tfbridge.errors import Error, InvalidInput, did_you_mean, plural
from tfbridge.formats.signature_defs import StoredComposite, StoredSignature
from tfbridge.ir import Array, TensorType
from tfbridge.runtime.composites import from_components
from tfbridge.runtime.faults import explain
from tfbridge.runtime.function import Function
from tfbridge.runtime.inputs import as_tensor, blank, completed, spell_ports
from tfbridge.runtime.variables import UnknownName

if TYPE_CHECKING:
    import jax

    from tfbridge.export.jax_function import JaxFunction

Recipe = tuple[Callable[..., Any], tuple[Any, ...]]
"""How a part of a model pickles: as a call that finds it in the model's copy."""


class PrunedFunction:
    """Takes an array for each feed, and returns a list with one for each fetch."""

    def __init__(self, function: Function, types: Sequence[tuple[str, TensorType]]) -> None:
        self.function = function
        self._types = types
        self._accepted: list[object] = [None] * len(types)

    def __call__(self, *values: Any) -> list[Array]:
        if len(values) != len(self._types):
            wanted = plural(len(self._types), "array")
            raise InvalidInput(
                f"the function takes {wanted}, one for each feed, but got {len(values)}"
            )
        return self.run(list(values))

    def run(self, arrays: list[Any]) -> list[Array]:
        """It takes the list over, which has a value for each feed."""
        for number, value in enumerate(arrays):
            # Most calls are like the last, and need no second look.
            if (
                type(value) is not np.ndarray
                or (value.shape, value.dtype) != self._accepted[number]
            ):
                what, declared = self._types[number]
                array = arrays[number] = as_tensor(value, declared, what)
                if array.dtype != object:
                    self._accepted[number] = array.shape, array.dtype
        try:
            return self.function(arrays)
        except Error:
            raise
        except Exception as fault:
            explain(fault, self.function.import_module)
            raise


class Signature:
    """Takes arrays by name, and returns a dictionary of them."""

    def __init__(
        self, name: str, stored: StoredSignature, function: Function, recipe: Recipe
    ) -> None:
        self.name = name
        self.inputs = {key: each.type for key, each in stored.inputs.items()}
        """Each has a `shape`, with None for a size that may vary, and a `dtype`."""
        self.outputs = {key: each.type for key, each in stored.outputs.items()}
        self.stored = stored
        self.function = function
        self._recipe = recipe
        self._output_names = list(stored.outputs)
        types = [(f"the input '{key}'", each.type) for key, each in stored.inputs.items()]
        self.in_order = PrunedFunction(self.function, types)

    def __call__(self, /, *positional: Any, **arrays: Any) -> dict[str, Any]:
        """An only input may also be given without its name."""
        outputs = self._run(positional, arrays)
        composites = self.stored.composite_outputs
        return _Outputs.of(outputs, composites) if composites else outputs

    def flat(self, /, *positional: Any, **arrays: Any) -> dict[str, Array]:
        """As a call, but a ragged or sparse output comes as its arrays, under their flat names."""
        return self._run(positional, arrays)

    def _run(self, positional: tuple[Any, ...], arrays: dict[str, Any]) -> dict[str, Array]:
        if positional or arrays.keys() != self.inputs.keys():
            arrays = completed(self.name, self.stored, positional, arrays)
        outputs = self.in_order.run([*map(arrays.__getitem__, self.inputs)])
        if len(names := self._output_names) == 1:  # A zip would show in a small model's time.
            return {names[0]: outputs[0]}
        return dict(zip(names, outputs, strict=True))

    def warm_up(self, /, **shapes: tuple[int, ...] | Array) -> None:
        """Compiles for inputs of these shapes and loads the weights, but changes no variable.

        An input whose value decides a shape is given as an array, and not as a tuple.
        """
        given = completed(self.name, self.stored, (), shapes)
        arrays = [
            blank(given[name], type) if isinstance(given[name], tuple) else given[name]
            for name, type in self.inputs.items()
        ]
        named = zip(arrays, self.inputs.items(), strict=True)
        self.function.warm_up([as_tensor(a, t, f"the input '{name}'") for a, (name, t) in named])

    def as_jax(self) -> tuple[JaxFunction, dict[str, jax.Array]]:
        """A pure `function(params, **inputs)` for JAX to transform, and the variables' values.

        A failed check makes its floats NaN. If the signature writes variables, their new values
        come under the further output "tfbridge/updates", and the model's own stay as they are.
        """
        function = self.jax_function()
        return function, function.current_params()

    def jax_function(self) -> JaxFunction:
        from tfbridge.export.jax_function import JaxFunction

        return JaxFunction(self.name, self.stored, self.function.compiled)

    def __reduce__(self) -> Recipe:
        return self._recipe

    def __repr__(self) -> str:
        inputs, outputs = spell_ports(self.stored.inputs), spell_ports(self.stored.outputs)
        return f"<signature {self.name}({inputs}) -> ({outputs})>"


class _Outputs(dict[str, Any]):
    """Outputs of which some are ragged or sparse. Their arrays answer to their flat names too."""

    _flat: Mapping[str, Array]

    @classmethod
    def of(cls, flat: Mapping[str, Array], composites: Mapping[str, StoredComposite]) -> _Outputs:
        parts = {part for each in composites.values() for part in each.parts}
        outputs = cls({name: array for name, array in flat.items() if name not in parts})
        for name, each in composites.items():
            outputs[name] = from_components(each.kind, [flat[part] for part in each.parts])
        outputs._flat = flat
        return outputs

    def __missing__(self, name: str) -> Array:
        return self._flat[name]


class Signatures(Mapping[str, Signature]):
    """A model's signatures by name."""

    def __init__(self, signatures: Mapping[str, Signature]) -> None:
        self._signatures = signatures

    def __getitem__(self, name: str) -> Signature:
        if name not in self._signatures:
            known = ", ".join(self._signatures) or "none, so name its tensors to feed and fetch"
            hint = did_you_mean(str(name), self._signatures)
            raise UnknownName(f"the model has no signature '{name}'; it has {known}{hint}")
        return self._signatures[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._signatures)

    def __len__(self) -> int:
        return len(self._signatures)

    def __repr__(self) -> str:
        return repr(self._signatures)
