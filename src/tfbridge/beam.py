"""A model handler for Apache Beam's `RunInference`. It needs the `beam` extra."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from apache_beam.ml.inference import base

from tfbridge.errors import InvalidInput
from tfbridge.ir import Array
from tfbridge.model import Signature, load
from tfbridge.runtime.inputs import as_tensor, by_flat_name, completed


class ModelHandler(base.ModelHandler):  # type: ignore[misc, unused-ignore]
    """Scores elements that are each one row: a value, or a dictionary of them by input.

    Beam forms batches by timing, so the rows of one share a call only where that provably changes
    no answer, or where `rows_are_independent` vouches for it. `options` go to `tfbridge.load`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        signature: str | None = None,
        *,
        max_batch_size: int = 256,
        rows_are_independent: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(max_batch_size=max_batch_size)
        self._path = os.fspath(path)
        self._signature = signature
        self._is_vouched_for = rows_are_independent
        self._options = options
        self._proved: dict[object, bool] = {}

    def load_model(self) -> Signature:
        self._proved = {}
        return load(self._path, **self._options).entry_point(self._signature)

    def update_model_path(self, model_path: str | None = None) -> None:
        self._path = model_path or self._path

    def get_metrics_namespace(self) -> str:
        return "BeamML_tfbridge"

    def run_inference(
        self, batch: Sequence[Any], model: Signature, inference_args: dict[str, Any] | None = None
    ) -> Iterable[Any]:
        """Each `PredictionResult` has a dictionary of one row of each output.

        `inference_args` are inputs that all rows share, given whole.
        """
        shared = by_flat_name(model.name, model.stored, inference_args or {})
        rows = [_as_row(element, model, shared) for element in batch]
        by_shape = defaultdict[object, list[int]](list)
        for number, row in enumerate(rows):
            by_shape[frozenset((name, array.shape) for name, array in row.items())].append(number)
        answers: dict[int, dict[str, Any]] = {}
        for alike in by_shape.values():
            may_join = len(alike) > 1 and self._may_join(model, rows[alike[0]], shared)
            for call in [alike] if may_join else [[number] for number in alike]:
                outputs = _call(model, [rows[number] for number in call], shared)
                answers.update(zip(call, outputs, strict=True))
        return [base.PredictionResult(each, answers[n], self._path) for n, each in enumerate(batch)]

    def validate_inference_args(self, inference_args: dict[str, Any] | None) -> None:
        """They are checked against the signature, once a worker has it."""

    def _may_join(
        self, model: Signature, row: Mapping[str, Array], shared: Mapping[str, Any]
    ) -> bool:
        if self._is_vouched_for:
            return True
        values = completed(model.name, model.stored, (), {**shared, **row})
        shapes = tuple(
            (None, *row[name].shape[1:]) if name in row else np.shape(values[name])
            for name in model.inputs
        )
        if (key := (id(model), shapes)) not in self._proved:
            self._proved[key] = not model.function.independence(shapes).obstacle
        return self._proved[key]


def _as_row(element: Any, model: Signature, shared: Mapping[str, Any]) -> dict[str, Array]:
    """As a batch of one."""
    if not isinstance(element, Mapping):
        if len(names := [name for name in model.inputs if name not in shared]) != 1:
            raise InvalidInput(f"each element must be a dictionary of {', '.join(names)}")
        element = {names[0]: element}
    return {
        name: as_tensor(
            value[np.newaxis] if isinstance(value, np.ndarray) else [value],
            model.inputs[name],
            f"the input '{name}', as a batch of one,",
        )
        for name, value in by_flat_name(model.name, model.stored, element).items()
    }


def _call(
    model: Signature, rows: Sequence[Mapping[str, Array]], shared: Mapping[str, Any]
) -> list[dict[str, Any]]:
    columns = {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}
    outputs = model.flat(**{**shared, **columns})
    for name, array in outputs.items():
        if array.shape[:1] != (len(rows),):
            raise InvalidInput(f"the output '{name}' does not have one row for each element")
    return [{name: array[n] for name, array in outputs.items()} for n in range(len(rows))]
