"""When a shape has earned a compilation, and whether that paid."""

import math

from tfbridge.runtime.routing import History

# What it costs to start the compiler and import JAX, and then for each op of the general tier.
_FIXED_COST_S = 1.0
_COST_AN_OP_S = 0.002
# XLA runs the same microkernels, so it can only save the rest. Less than this is not worth it.
_LEAST_SHARE = 0.1
_TRIAL_CALLS = 8


class Ledger:
    """What the calls with one set of shapes have cost.

    Compiling once they have wasted what compiling costs is within twice the best that foresight
    could do. So shapes that never repeat are never compiled.
    """

    def __init__(self, ops: int) -> None:
        self._price = _FIXED_COST_S + ops * _COST_AN_OP_S
        self._total = self._avoidable = 0.0
        self._calls = 0
        self._fastest = {False: math.inf, True: math.inf}
        self._trials = 0
        self.is_settled = False

    def after_general(self, seconds: float, in_microkernels: float) -> History | None:
        """`HOT`, once."""
        self._calls += 1
        self._fastest[False] = min(self._fastest[False], seconds)
        if self._calls == 1:
            return None  # It may have loaded weights and code, and says nothing of repeats.
        self._total += seconds
        self._avoidable += seconds - in_microkernels
        if self.is_settled or self._avoidable < max(self._price, _LEAST_SHARE * self._total):
            return None
        self.is_settled = True
        return History.HOT

    def after_compiled(self, seconds: float) -> History | None:
        """The verdict, once there have been enough trials."""
        self._trials += 1
        self._fastest[True] = min(self._fastest[True], seconds)
        if self._fastest[True] < self._fastest[False]:
            return History.HOT
        return History.NO_GAIN if self._trials >= _TRIAL_CALLS else None
