"""Naming the open sizes of an export, and finding those that must be tied, bounded or fixed.

Each size starts with a name of its own. Whenever the trace stops at an op, the fewest sizes are
tied that let this op go on. A bound or a number narrows what the export accepts, so it is only
suggested.
"""

from __future__ import annotations

import itertools
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Generic, TypeVar

from tfbridge.errors import InvalidInput
from tfbridge.export.open_sizes import (
    BATCH,
    Bound,
    Inputs,
    bounded,
    bounds_of,
    factored,
    limits,
    open_inputs,
    resized,
    symbols_of_inputs,
)
from tfbridge.export.size_conflicts import SizeConflict
from tfbridge.ir import CompileError

T = TypeVar("T")
Ties = dict[str, str]
"""For some symbols, the size that takes their place."""

# Stands in for a size in a trial. Windows and strides of common networks fit it.
_TRIAL_SIZE = 64
_MOST_GUESSES = 300


def with_named_sizes(inputs: Inputs, build: Callable[[Inputs], T]) -> T:
    """Builds with sizes as independent as the model allows, or says which need what."""
    inputs = bounded(inputs, bounds := bounds_of(inputs))
    for symbol in (given := symbols_of_inputs(inputs)):
        low, high = limits(symbol, bounds)
        if high is not None and high < low:
            raise InvalidInput(f"no size {symbol} is at least {low} and at most {high}")
    numbers = itertools.count()
    apart = resized(inputs, lambda size: f"_{next(numbers)}" if size == "?" else size)
    solver = _Solver(build, given)
    try:
        result = solver.solve(solver.renamed(apart))
    except CompileError as fault:
        if not open_inputs(inputs):
            raise
        raise _asking_for_numbers(fault, solver.inputs, build, given) from None
    if solver.first_unbounded is None:
        return result
    # Of two that limit a symbol on one side, the later is the tighter.
    added = {each[:2]: str(each) for each in bounds_of(solver.inputs) if each not in bounds}
    wanted = " and ".join(added.values())
    shapes = (f"{name}={x.text}" for name, x in open_inputs(solver.inputs).items() if x.bounds)
    flags = " ".join(f"--shape {shlex.quote(each)}" for each in shapes)
    raise solver.first_unbounded.with_note(f"it needs {wanted}; give {flags}")


class _Solver(Generic[T]):
    """Builds again and again, with what each conflict needs."""

    def __init__(self, build: Callable[[Inputs], T], given: Collection[str]) -> None:
        """`given` are the user's symbols, which are neither renamed nor tied to one another."""
        self._build, self._given = build, given
        self.inputs: Inputs = {}
        """Those of the last build."""
        self.first_unbounded: SizeConflict | None = None

    def solve(self, inputs: Inputs) -> T:
        while True:
            self.inputs = inputs
            try:
                return self._build(inputs)
            except SizeConflict as conflict:
                ties, bounds = self._remedy(conflict)
                known = bounds_of(inputs)
                if not ties and set(bounds) <= set(known):
                    raise
                if bounds:
                    self.first_unbounded = self.first_unbounded or conflict
                inputs = self.renamed(_substituted(bounded(inputs, [*known, *bounds]), ties))

    def renamed(self, inputs: Inputs) -> Inputs:
        """The sizes that we name are `b`, for the first batch, and then `n1`, `n2` and so on."""
        ours = [each for each in symbols_of_inputs(inputs) if each not in self._given]
        batches = [each.sizes[0] for each in open_inputs(inputs).values() if each.sizes[0] in ours]
        batch = batches[0] if batches and BATCH not in self._given else None
        fresh = (f"n{n}" for n in itertools.count(1) if f"n{n}" not in self._given)
        return _substituted(inputs, {s: BATCH if s == batch else next(fresh) for s in ours})

    def _remedy(self, conflict: SizeConflict) -> tuple[Ties, list[Bound]]:
        known, axes = bounds_of(self.inputs), dict[str, int]()
        for each in open_inputs(self.inputs).values():
            for axis, size in enumerate(each.sizes):
                if isinstance(size, str) and factored(size)[1] in conflict.symbols:
                    axes.setdefault(size, axis)
        sizes = sorted(axes, key=self._is_ours)
        by_axis = [[size for size in sizes if axes[size] == axis] for axis in set(axes.values())]
        if conflict.is_resolved_by({}, known):
            return {}, []  # The fault does not show in the op alone.
        if conflict.is_resolved_by(self._ties(by_axis), known):
            return self._loosened(by_axis, conflict, known), []
        for ties in itertools.islice(self._guesses(sizes), _MOST_GUESSES):
            if conflict.is_resolved_by(ties, known):
                return ties, []
        for groups in ([], by_axis) if self._ties(by_axis) else ([],):
            if bounds := conflict.needed_bounds(self._ties(groups), known):
                return self._loosened(groups, conflict, [*known, *bounds]), bounds
        return {}, []

    def _is_ours(self, size: str) -> bool:
        return factored(size)[1] not in self._given

    def _ties(self, groups: Iterable[Sequence[str]]) -> Ties:
        return {size: group[0] for group in groups for size in group[1:] if self._is_ours(size)}

    def _loosened(
        self, groups: list[list[str]], conflict: SizeConflict, bounds: Sequence[Bound]
    ) -> Ties:
        """Each size leaves its group if it can."""
        for size in [size for group in groups for size in group]:
            fewer = [[each for each in group if each != size] for group in groups]
            if conflict.is_resolved_by(self._ties(fewer), bounds):
                groups = fewer
        return self._ties(groups)

    def _guesses(self, sizes: Sequence[str]) -> Iterator[Ties]:
        """Ties across axes, as in a matrix product. The fewest come first."""
        pairs = [(b, a) for a, b in itertools.combinations(sizes, 2) if self._is_ours(b)]
        for count in range(1, min(len(sizes), 4)):
            for chosen in itertools.combinations(pairs, count):
                if len(ties := dict(chosen)) == count and ties.keys().isdisjoint(ties.values()):
                    yield ties


def _substituted(inputs: Inputs, ties: Mapping[str, str]) -> Inputs:
    bounds = []
    for old, relation, limit in bounds_of(inputs):
        factor, symbol = factored(ties.get(old, old))
        share = limit // factor if relation == "<=" else -(-limit // factor)
        bounds.append(Bound(symbol, relation, share))
    return bounded(resized(inputs, lambda size: ties.get(size, size)), bounds)


def _asking_for_numbers(
    fault: CompileError, inputs: Inputs, build: Callable[[Inputs], object], given: Collection[str]
) -> CompileError:
    """Finds the sizes that cannot stay open, by trials in which they are fixed."""
    bounds, symbols = bounds_of(inputs), symbols_of_inputs(inputs)

    def fault_with(fixed: Collection[str]) -> CompileError | None:
        def fix(size: str) -> int | str:
            factor, symbol = factored(size)
            low, high = limits(symbol, bounds)
            number = factor * max(low, min(_TRIAL_SIZE, high or _TRIAL_SIZE))
            return number if symbol in fixed else size

        try:
            _Solver(build, given).solve(resized(inputs, fix))
        except CompileError as other:
            return other
        return None

    needed = symbols
    if (other := fault_with(needed)) is None:
        for symbol in symbols:
            if (fewer := [each for each in needed if each != symbol]) and not fault_with(fewer):
                needed = fewer
    elif str(other) == str(fault):
        return fault  # Open sizes are not to blame.
    asked = resized(inputs, lambda size: f"<{size}>" if factored(size)[1] in needed else size)
    flags = " ".join(
        f"--shape {name}={replace(each, bounds=()).text}"
        for name, each in open_inputs(asked).items()
        if each.sizes != open_inputs(inputs)[name].sizes
    )
    which = f"the size{'s' * (len(needed) > 1)} {', '.join(needed)}"
    advice = f"{which} cannot stay open; give {flags}, with a number for each <...>"
    return CompileError([replace(fault.diagnostics[0], notes=(advice,))])
