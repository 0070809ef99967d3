"""When a shape has earned a compilation, and whether that paid."""

import math

from tfbridge.runtime.routing import History

# What it costs to start the compiler and import JAX, and then for each op of the general tier.
_FIXED_COST_S = 1.0
_COST_AN_OP_S = 0.002
# XLA can only save what is not spent in microkernels, and it loses about this much on their work.
_LEAST_SHARE = 0.2
_TRIAL_CALLS = 8
# A program from `warm_up` serves so long before it is doubted. Far slower rivals get two calls.
_TRUSTED_S, _HOPELESS = 0.5, 2
# Merely calling a program takes XLA this long. So many quicker calls in a row rule it out.
_XLA_CALL_S, _QUICK_CALLS = 35e-6, 100


class Pace:
    """How quick a function's last calls in the general tier were, whatever their shapes."""

    def __init__(self) -> None:
        self._quick_calls = 0

    def outruns_xla(self, seconds: float) -> bool:
        self._quick_calls = self._quick_calls + 1 if seconds < _XLA_CALL_S else 0
        return self._quick_calls >= _QUICK_CALLS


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


class Audit:
    """For a program that `warm_up` has built, whose shapes the general tier has never run."""

    def __init__(self) -> None:
        self._served = 0.0
        self._fastest = {False: math.inf, True: math.inf}
        self._trials = 0

    @property
    def is_due(self) -> bool:
        """Whether the next call is the general tier's."""
        return self._served >= _TRUSTED_S

    def after(self, seconds: float, was_compiled: bool) -> History | None:
        """The verdict, once there have been enough trials."""
        self._fastest[was_compiled] = min(self._fastest[was_compiled], seconds)
        if was_compiled:
            self._served += seconds
            return None
        self._trials += 1
        general, compiled = self._fastest[False], self._fastest[True]
        if general < compiled:
            return History.NO_GAIN
        is_hopeless = self._trials > 1 and general > _HOPELESS * compiled
        return History.HOT if is_hopeless or self._trials >= _TRIAL_CALLS else None
