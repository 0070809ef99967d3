"""For which shapes a signature is proved to treat each row alone."""

from collections.abc import Sequence
from functools import partial

from tfbridge.ir import Array, Shape
from tfbridge.runtime import background
from tfbridge.runtime.function import Function
from tfbridge.runtime.lru import LruTable
from tfbridge.serving.status import log

_SHAPES_KEPT = 1024


class RowProofs:
    """A cache of proofs that rows are independent, made one at a time in the background."""

    def __init__(self, signature: str, function: Function) -> None:
        self._signature, self._function = signature, function
        self._verdicts = LruTable[bool](_SHAPES_KEPT)
        self._is_proving = self._has_explained = False

    def holds_for(self, arrays: Sequence[Array]) -> bool:
        """For any number of rows like these. The first to ask gets no, and starts the proof."""
        shapes = tuple([(None, *array.shape[1:]) for array in arrays])
        # A proof relies on the shapes of the variables too.
        key = self._function.context.store.layout_version, shapes
        if (verdict := self._verdicts.get(key)) is None and not self._is_proving:
            self._is_proving = True
            background.submit(partial(self._prove, *key))
        return bool(verdict)

    def _prove(self, layout: int, shapes: Sequence[Shape]) -> None:
        obstacle = "the proof failed"
        try:
            obstacle = self._function.independence(shapes).obstacle
        finally:
            self._verdicts.put((layout, shapes), not obstacle)
            self._is_proving = False
        if obstacle and not self._has_explained:
            self._has_explained = True
            log.info("the signature '%s' cannot be batched, as %s", self._signature, obstacle)
