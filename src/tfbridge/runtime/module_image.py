"""A module in a form that can be stored or sent, and that loads quickly."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tfbridge.ir import DenseElements, Operation, Parser, TensorType, to_text
from tfbridge.ir.gc_pause import paused_gc

_LARGEST_IN_TEXT = 4096


class ModuleImage(NamedTuple):
    """Its text, with locations, and then the bytes of each large constant."""

    blobs: Sequence[bytes]

    @classmethod
    def of(cls, module: Operation) -> ModuleImage:
        """It takes `module` over."""
        blobs = []
        for op in module.walk("tf.Const"):
            value = op.attributes["value"]
            is_large = isinstance(value, DenseElements) and value.array.nbytes > _LARGEST_IN_TEXT
            if is_large and value.array.dtype != object and not value.is_splat:
                blobs.append(value.array.tobytes())
                op.attributes["value"] = value.type
        text = to_text(module, generic=True, debug_info=True)
        return cls([text.encode("utf-8", "surrogateescape"), *blobs])

    def load(self) -> Operation:
        text, *rest = self.blobs
        with paused_gc():
            module = Parser(text.decode("utf-8", "surrogateescape"), unregistered=True).module()
        blobs = iter(rest)
        for op in module.walk("tf.Const") if rest else ():
            if isinstance(type := op.attributes["value"], TensorType):
                array = np.frombuffer(next(blobs), type.dtype).reshape(type.dims)
                op.attributes["value"] = DenseElements(array, type)
        return module
