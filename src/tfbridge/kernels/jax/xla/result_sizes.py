"""Formulas for the open sizes of a module's results, which its types show only as `?`.

StableHLO can refine a module for given numbers, but not for symbols. So it is refined for a few,
and a polynomial is fitted to the answers. The caller checks that formula when the program runs.
"""

import bisect
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from jax.errors import InconclusiveDimensionOperation

from tfbridge.dialects.tf.calling import Invalid, NotSupported
from tfbridge.kernels.symbol_names import symbols_in
from tfbridge.kernels.symbolic_sizes import size_with

Shapes = list[tuple[Any, ...]]

_MOST_SYMBOLS = 6
_FAR = 992


def fitted_shapes(operands: Shapes, refine: Callable[[Shapes], Shapes]) -> Shapes:
    """`refine` gives the results' shapes for operands whose sizes are numbers."""
    sizes = [size for shape in operands for size in shape if jax.export.is_symbolic_dim(size)]
    names = symbols_in(sizes)
    parsed = jax.export.symbolic_shape(",".join(names), scope=sizes[0].scope)
    symbols = dict(zip(names, parsed, strict=True))
    if len(symbols) > _MOST_SYMBOLS:
        raise NotSupported(f"cannot keep more than {_MOST_SYMBOLS} sizes open")
    allowed = {name: _allowed(symbol) for name, symbol in symbols.items()}
    # They differ, so that the module objects if it needs two of them equal.
    near = {s: _clamped(17 + 6 * n, allowed[s][:-1] or allowed[s]) for n, s in enumerate(symbols)}
    far = {s: _clamped(near[s] + _FAR + 96 * n, allowed[s]) for n, s in enumerate(symbols)}
    free = [name for name in symbols if near[name] + 1 in allowed[name]]
    corners = {
        raised: refine(_at(operands, near | {name: near[name] + 1 for name in raised}))
        for count in range(len(free) + 1)
        for raised in itertools.combinations(free, count)
    }

    def interpolated(result: int, axis: int) -> Any:
        steps = {name: symbols[name] - near[name] for name in free}
        return sum(
            math.prod(steps[s] if s in raised else 1 - steps[s] for s in free)
            * shapes[result][axis]
            for raised, shapes in corners.items()
        )

    ranks = enumerate(map(len, corners[()]))
    results = [tuple(interpolated(n, axis) for axis in range(rank)) for n, rank in ranks]

    def fits(values: Mapping[str, int]) -> bool:
        return _at(results, values) == refine(_at(operands, values))

    def fits_if_accepted(values: Mapping[str, int]) -> bool:
        """The module may have lower bounds of its own, which it checks as it runs."""
        try:
            return fits(values)
        except Invalid:
            return True

    # A bound may leave no room above, so a formula is tried below as well.
    lower = [{s: _clamped(near[s] - step, allowed[s]) for s in symbols} for step in (1, _FAR)]
    if not (fits(far) and all(map(fits_if_accepted, lower))):
        raise NotSupported("gives a size that is no sum of products of its operands' open sizes")
    return results


def _at(shapes: Shapes, values: Mapping[str, int]) -> Shapes:
    return [tuple(size_with(size, values.__getitem__) for size in shape) for shape in shapes]


def _clamped(value: int, allowed: Sequence[int]) -> int:
    return max(allowed[0], min(value, allowed[-1]))


def _allowed(symbol: Any) -> range:
    """The values that the constraints on it leave."""

    def is_certain(comparison: Callable[[], bool]) -> bool:
        try:
            return comparison()
        except InconclusiveDimensionOperation:
            return False

    every = range(1 << 31)
    low = bisect.bisect_left(every, True, key=lambda n: not is_certain(lambda: symbol > n))
    high = bisect.bisect_left(every, True, key=lambda n: is_certain(lambda: symbol <= n))
    return range(low, high + 1)
