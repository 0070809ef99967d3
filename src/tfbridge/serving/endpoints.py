"""A signature as requests see it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from tfbridge.compiler.importing import tensor_info
from tfbridge.dialects.tf.spelling import spell_shape, spell_type
from tfbridge.errors import Error, InvalidInput
from tfbridge.executor import writes_state
from tfbridge.formats.sources import endpoints
from tfbridge.formats.stored_model import StoredSignature
from tfbridge.ir import Array
from tfbridge.ir.types import shapes_compatible
from tfbridge.model import Model
from tfbridge.model.signatures import PrunedFunction
from tfbridge.runtime.inputs import as_tensor, completed
from tfbridge.serving.json_tensors import shared_rows
from tfbridge.serving.row_proofs import RowProofs
from tfbridge.serving.status import Code, Refusal

Outputs = dict[str, Array]

_MOST_OUTPUT_FILTERS = 32


class Endpoint:
    """A served signature. Like a TensorFlow session, it holds inputs to dtypes and not shapes.

    Making one plans the function and loads its weights.
    """

    def __init__(self, model: Model, name: str, stored: StoredSignature) -> None:
        self.name = name
        self.stored = stored
        self.types = {key: each.type.with_shape(None) for key, each in stored.inputs.items()}
        self._model = model
        self._declared = [
            tensor_info(model.source, each.tensor).type for each in stored.inputs.values()
        ]
        self._last_fit: object = None
        self._tuned = self._function(any_shapes=False)
        self._filtered: dict[frozenset[str], Endpoint] = {}
        function = self._tuned.function
        function.prepare_general()
        self.writes = (
            writes_state(function.import_module())
            if function.general.obstacle()
            else function.general.program().writes
        )
        self.may_wait_for_writer = True
        """Until its version knows that no signature writes."""
        is_plain = not (self.writes or stored.composite_inputs or stored.composite_outputs)
        self._proofs = RowProofs(name, function) if is_plain else None

    def _function(self, any_shapes: bool) -> PrunedFunction:
        function = self._model.function_between(*endpoints(self.stored), any_shapes=any_shapes)
        return PrunedFunction(function, [(f"the input '{k}'", t) for k, t in self.types.items()])

    @cached_property
    def _for_any_shapes(self) -> PrunedFunction:
        return self._function(any_shapes=True)

    def arrays(self, values: Mapping[str, Any]) -> list[Array]:
        """In the order of the inputs, with their dtypes, and with defaults filled in."""
        if values.keys() != self.types.keys():
            values = completed(self.name, self.stored, (), dict(values))
        return [as_tensor(values[k], type, f"the input '{k}'") for k, type in self.types.items()]

    def __call__(self, arrays: Sequence[Array]) -> Outputs:
        mismatch = self.shape_mismatch(arrays)
        try:
            results = (self._for_any_shapes if mismatch else self._tuned)(*arrays)
        except Error as error:
            if mismatch:
                raise InvalidInput(f"{mismatch}, which the model cannot take: {error}") from None
            raise
        return dict(zip(self.stored.outputs, results, strict=True))

    def keeps_rows_apart(self, arrays: Sequence[Array]) -> bool:
        """Whether it has been proved that each of their rows has an answer of its own."""
        if self._proofs is None or not shared_rows(arrays):
            return False
        return not self.shape_mismatch(arrays) and self._proofs.holds_for(arrays)

    def shape_mismatch(self, arrays: Sequence[Array]) -> str:
        """How an array differs from the shape that the graph declares; empty if none does."""
        if (shapes := [array.shape for array in arrays]) == self._last_fit:
            return ""
        for name, array, type in zip(self.types, arrays, self._declared, strict=True):
            if not shapes_compatible(array.shape, type.shape):
                given = spell_shape(array.shape)
                return f"the input '{name}' is declared {spell_type(type)}, but is {given}"
        self._last_fit = shapes
        return ""

    def run_for(self, wanted: Collection[str], arrays: Sequence[Array]) -> Outputs:
        """Without the writes that only other outputs need."""
        if (key := frozenset(wanted)) not in self._filtered:
            if len(self._filtered) >= _MOST_OUTPUT_FILTERS:
                raise Refusal(
                    Code.RESOURCE_EXHAUSTED,
                    f"the signature '{self.name}' writes state, and so takes no more than "
                    f"{_MOST_OUTPUT_FILTERS} different output filters",
                )
            outputs = {name: each for name, each in self.stored.outputs.items() if name in key}
            stored = replace(self.stored, outputs=outputs, targets=[])
            self._filtered[key] = Endpoint(self._model, self.name, stored)
        return self._filtered[key](arrays)
