"""The marks that give a value another gradient than that of the ops which compute it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tfbridge.dialects.tf.forwarding import GRADIENT_MARK
from tfbridge.ir import UNIT, Attribute, Operation

WRITTEN_VARIABLE = "_written_variable"
"""On a StopGradient: the variable that its result is written to, and that gets the gradient."""
UNUSED = -1
"""In place of an operand's number."""
_CUSTOM = "_custom_gradient"


class CustomGradient(NamedTuple):
    """What an IdentityN says of the gradient of its first results. Numbers are its operands'."""

    name: str
    function: str
    """The function of the library that computes it. Empty if the file has none that can be used."""
    outputs: int
    """How many results it is the gradient of."""
    arguments: Sequence[int]
    """What the function takes. The number of an output stands for that output's gradient."""
    targets: Sequence[int]
    """Whose gradients the function returns."""

    @property
    def attributes(self) -> dict[str, Attribute]:
        lists = {"arguments": tuple(self.arguments), "targets": tuple(self.targets)}
        return {GRADIENT_MARK: UNIT, _CUSTOM: self._asdict() | lists}

    @classmethod
    def of(cls, op: Operation) -> CustomGradient | None:
        return cls(**op.attributes[_CUSTOM]) if _CUSTOM in op.attributes else None
