"""An op that cannot work on the open sizes it is given, and the search for what would let it.

Only that op is traced again, with some sizes tied, bounded or made multiples, so
a guess costs milliseconds.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from jax.errors import InconclusiveDimensionOperation

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.export.open_buffers import Unwritten
from tfbridge.export.open_sizes import Bound, limits, multiple, substituted_size
from tfbridge.ir.diagnostics import Diagnostic, UnsupportedOp
from tfbridge.kernels.jax_registry import collecting_checks
from tfbridge.kernels.symbol_names import substituted, symbols_in
from tfbridge.kernels.symbolic_sizes import size_with
from tfbridge.kernels.tracing import kernel_faults, kernel_settings
from tfbridge.legalize.dynamic.size_search import least_factors, threshold

_LARGEST_BOUND = 1 << 24


class SizeConflict(UnsupportedOp):
    """An op that fails on operands with symbolic sizes."""

    def __init__(
        self, diagnostic: Diagnostic, run: Callable[[list[Any]], object], operands: Sequence[Any]
    ) -> None:
        super().__init__([diagnostic])
        self._run = run
        self._operands = [_abstract(each) for each in operands]
        self.symbols = symbols_of(operands)

    def with_note(self, note: str) -> UnsupportedOp:
        return UnsupportedOp([replace(self.diagnostics[0], notes=(note,))])

    def is_resolved_by(self, ties: Mapping[str, str], bounds: Sequence[Bound]) -> bool:
        """`ties` gives for some symbols the size that takes their place."""
        try:
            with kernel_settings(), kernel_faults(), collecting_checks():
                scope = jax.export.SymbolicScope([substituted(str(each), ties) for each in bounds])
                operands = [_respelled(each, ties, scope) for each in self._operands]

                def run(arrays: Mapping[int, jax.Array]) -> None:
                    self._run([arrays.get(n, each) for n, each in enumerate(operands)])

                kind = jax.ShapeDtypeStruct
                jax.eval_shape(run, {n: x for n, x in enumerate(operands) if isinstance(x, kind)})
        except (Invalid, InconclusiveDimensionOperation):
            return False
        return True

    def needed_limits(
        self, ties: Mapping[str, str], known: Sequence[Bound] = ()
    ) -> tuple[list[Bound], dict[str, int]]:
        """Bounds or else factors. Factors exclude more than a lower bound, less than an upper."""
        bounds = self._needed_bounds(ties, known)
        factors = {} if bounds and bounds[0].relation == ">=" else self._needed_factors(ties, known)
        return [] if factors else bounds, factors

    def _needed_bounds(self, ties: Mapping[str, str], known: Sequence[Bound]) -> list[Bound]:
        """The loosest limit that resolves it, on one symbol or else on several, if there is one."""

        def holds(group: Sequence[str], relation: str, limit: int) -> bool:
            bounds = (Bound(each, relation, limit) for each in group)
            return self.is_resolved_by(ties, [*known, *bounds])

        symbols = [each for each in self.symbols if each not in ties]
        groups = [[each] for each in symbols] + [symbols] * (len(symbols) > 1)
        for group, relation in itertools.product(groups, (">=", "<=")):
            lows, highs = zip(*(limits(each, known) for each in group), strict=True)
            allowed = range(max(2, *lows), min(each or _LARGEST_BOUND for each in highs) + 1)
            if (limit := _loosest(relation, allowed, partial(holds, group, relation))) is not None:
                for symbol in group if len(group) > 1 else ():
                    if holds(fewer := [each for each in group if each != symbol], relation, limit):
                        group = fewer
                return [Bound(each, relation, limit) for each in group]
        return []

    def _needed_factors(self, ties: Mapping[str, str], known: Sequence[Bound]) -> dict[str, int]:
        """The least numbers of which symbols must be multiples, if that resolves it."""

        def holds(factors: Mapping[str, int], bounds: Sequence[Bound]) -> bool:
            scaled = {symbol: multiple(factor, symbol) for symbol, factor in factors.items()}
            tied = {symbol: substituted_size(size, scaled) for symbol, size in ties.items()}
            return self.is_resolved_by(scaled | tied, bounds)

        symbols = [each for each in self.symbols if each not in ties]
        lower = [each for each in known if each.relation == ">="]  # The trials exceed the others.
        factors = least_factors(symbols, partial(holds, bounds=lower))
        return factors if holds(factors, known) else {}


def _loosest(relation: str, allowed: range, holds: Callable[[int], bool]) -> int | None:
    if relation == ">=":
        return threshold(allowed, holds) if allowed and holds(allowed[-1]) else None
    limit = threshold(allowed, lambda each: not holds(each)) - 1
    return limit if limit in allowed else None


def symbols_of(values: Sequence[Any]) -> list[str]:
    """Those in the shapes of tensors, and in the shapes that they hold."""
    sizes = (size for each in values for size in _sizes(each))
    return symbols_in(filter(jax.export.is_symbolic_dim, sizes))


def _sizes(value: Any) -> Iterator[Any]:
    yield from np.shape(value) if not isinstance(value, Unwritten) else value.shape
    if isinstance(value, np.ndarray) and value.dtype == object:
        yield from value.flat


def _abstract(value: Any) -> Any:
    """A tracer may not outlive its trace."""
    is_traced = isinstance(value, jax.Array)
    return jax.ShapeDtypeStruct(value.shape, value.dtype) if is_traced else value


def _respelled(value: Any, ties: Mapping[str, str], scope: jax.export.SymbolicScope) -> Any:
    def value_of(symbol: str) -> Any:
        return jax.export.symbolic_shape(ties.get(symbol, symbol), scope=scope)[0]

    def respell(size: Any) -> Any:
        return size_with(size, value_of) if jax.export.is_symbolic_dim(size) else size

    if not isinstance(value, np.ndarray):
        kind = Unwritten if isinstance(value, Unwritten) else jax.ShapeDtypeStruct
        return kind(tuple(map(respell, value.shape)), value.dtype)
    if value.dtype != object:
        return value
    return np.fromiter(map(respell, value.flat), object).reshape(value.shape)
