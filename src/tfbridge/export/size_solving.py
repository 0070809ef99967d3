"""Naming the open sizes of an export, and finding those that must be tied, bounded or fixed.

Each size starts with a name of its own. Whenever the trace stops at an op, the fewest sizes are
tied that let this op go on. A bound, a factor or a number narrows what the export accepts, so it is
only suggested.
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
    Sized,
    bounded,
    bounds_of,
    factored,
    limits,
    multiple,
    open_inputs,
    resized,
    substituted_size,
    symbols_of_inputs,
)
from tfbridge.export.size_conflicts import SizeConflict
from tfbridge.ir import CompileError
from tfbridge.kernels.interpreter import MissingKernel
from tfbridge.kernels.symbol_names import symbols_in
from tfbridge.legalize.dynamic.size_search import split_ties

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
        if not open_inputs(inputs) or isinstance(fault, MissingKernel):
            raise
        raise _asking_for_numbers(fault, solver.inputs, build, given) from None
    if (conflict := solver.first_unbounded or solver.first_indivisible) is None:
        return result
    # Of two that limit a symbol on one side, the later is the tighter.
    added = {each[:2]: str(each) for each in solver.bounds() if each not in bounds}
    wanted, narrowed = list(added.values()), open_inputs(solver.inputs)
    factors = {name: _factors(each) for name, each in narrowed.items()}
    if solver.first_indivisible:
        conflict = conflict if added else solver.first_indivisible
        needed = sorted(set().union(*factors.values()))
        wanted.append(f"sizes that are multiples of {' or '.join(map(str, needed))}")
    shapes = (f"{name}={x.text}" for name, x in narrowed.items() if x.bounds or factors[name])
    flags = " ".join(f"--shape {shlex.quote(each)}" for each in shapes)
    raise conflict.with_note(f"it needs {' and '.join(wanted)}; give {flags}")


def _factors(sized: Sized) -> set[int]:
    return {factored(size)[0] for size in sized.sizes if isinstance(size, str)} - {1}


class _Solver(Generic[T]):
    """The search for sizes that build: it tries again with what each conflict needs."""

    def __init__(self, build: Callable[[Inputs], T], given: Collection[str]) -> None:
        """`given` are the user's symbols, which are neither renamed nor tied to one another."""
        self._build, self._given = build, given
        self.inputs: Inputs = {}
        """Those of the last build."""
        self.first_unbounded: SizeConflict | None = None
        self.first_indivisible: SizeConflict | None = None

    def bounds(self) -> list[Bound]:
        """Those of the last build, less any that a factor has made needless."""
        return [each for each in bounds_of(self.inputs) if each[1:] != (">=", 1)]

    def solve(self, inputs: Inputs) -> T:
        while True:
            self.inputs = inputs
            try:
                return self._build(inputs)
            except SizeConflict as conflict:
                ties, bounds, factors = self._remedy(conflict)
                known = bounds_of(inputs)
                if not ties and not factors and set(bounds) <= set(known):
                    raise
                if bounds:
                    self.first_unbounded = self.first_unbounded or conflict
                if factors:
                    self.first_indivisible = self.first_indivisible or conflict
                inputs = _substituted(bounded(inputs, [*known, *bounds]), ties)
                multiples = {symbol: multiple(each, symbol) for symbol, each in factors.items()}
                inputs = self.renamed(_substituted(inputs, multiples))

    def renamed(self, inputs: Inputs) -> Inputs:
        """The sizes that we name are `b`, for the first batch, and then `n1`, `n2` and so on."""
        ours = [each for each in symbols_of_inputs(inputs) if each not in self._given]
        firsts = (factored(str(each.sizes[0]))[1] for each in open_inputs(inputs).values())
        batches = [each for each in firsts if each in ours]
        batch = batches[0] if batches and BATCH not in self._given else None
        fresh = (f"n{n}" for n in itertools.count(1) if f"n{n}" not in self._given)
        return _substituted(inputs, {s: BATCH if s == batch else next(fresh) for s in ours})

    def _remedy(self, conflict: SizeConflict) -> tuple[Ties, list[Bound], dict[str, int]]:
        known, axes = bounds_of(self.inputs), dict[str, int]()
        for each in open_inputs(self.inputs).values():
            for axis, size in enumerate(each.sizes):
                if isinstance(size, str) and factored(size)[1] in conflict.symbols:
                    axes.setdefault(size, axis)
        sizes = sorted(axes, key=lambda size: (self._is_ours(size), -factored(size)[0]))
        by_axis = [[size for size in sizes if axes[size] == axis] for axis in set(axes.values())]
        if conflict.is_resolved_by({}, known):
            return {}, [], {}  # The fault does not show in the op alone.
        if conflict.is_resolved_by(self._ties(by_axis), known):
            return self._fewest_ties(by_axis, conflict, known), [], {}
        for ties in itertools.islice(self._guesses(sizes), _MOST_GUESSES):
            if conflict.is_resolved_by(ties, known):
                return ties, [], {}
        for groups in ([], by_axis) if self._ties(by_axis) else ([],):
            bounds, factors = conflict.needed_limits(ties := self._ties(groups), known)
            if factors:
                return ties, [], factors
            if bounds:
                return self._fewest_ties(groups, conflict, [*known, *bounds]), bounds, {}
        return {}, [], {}

    def _is_ours(self, size: str) -> bool:
        return factored(size)[1] not in self._given

    def _ties(self, groups: Iterable[Sequence[str]]) -> Ties:
        """Each size of ours becomes the first of its group, if that is a multiple of its factor."""
        ties = {}
        for group in groups:
            for size in filter(self._is_ours, group[1:]):
                (whole, first), (factor, symbol) = factored(group[0]), factored(size)
                if whole % factor == 0 and symbol != first:
                    ties[symbol] = multiple(whole // factor, first)
        return ties

    def _fewest_ties(
        self, groups: list[list[str]], conflict: SizeConflict, bounds: Sequence[Bound]
    ) -> Ties:
        settled, pending = list[list[str]](), list(groups)

        def holds(parts: list[list[str]], rest: list[str]) -> bool:
            return conflict.is_resolved_by(self._ties([*settled, *pending, *parts, rest]), bounds)

        while pending:
            parts, rest = split_ties(pending.pop(), holds)
            settled += [*parts, rest]
        return self._ties(settled)

    def _guesses(self, sizes: Sequence[str]) -> Iterator[Ties]:
        """Ties across axes, as in a matrix product. The fewest come first."""
        pairs = [(a, b) for a, b in itertools.combinations(sizes, 2) if self._is_ours(b)]
        for count in range(1, min(len(sizes), 4)):
            for chosen in itertools.combinations(pairs, count):
                ties = self._ties(chosen)
                if len(ties) == count and ties.keys().isdisjoint(symbols_in(ties.values())):
                    yield ties


def _substituted(inputs: Inputs, ties: Mapping[str, str]) -> Inputs:
    bounds = []
    for old, relation, limit in bounds_of(inputs):
        factor, symbol = factored(ties.get(old, old))
        share = limit // factor if relation == "<=" else -(-limit // factor)
        bounds.append(Bound(symbol, relation, share))
    return bounded(resized(inputs, lambda size: substituted_size(size, ties)), bounds)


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
    elif _fails_for_any_size(fault, other):
        return fault
    asked = resized(inputs, lambda size: f"<{size}>" if factored(size)[1] in needed else size)
    flags = " ".join(
        f"--shape {name}={replace(each, bounds=()).text}"
        for name, each in open_inputs(asked).items()
        if each.sizes != open_inputs(inputs)[name].sizes
    )
    which = f"the size{'s' * (len(needed) > 1)} {', '.join(needed)}"
    advice = f"{which} cannot stay open; give {flags}, with a number for each <...>"
    return CompileError([replace(fault.diagnostics[0], notes=(advice,))])


def _fails_for_any_size(fault: CompileError, with_numbers: CompileError) -> bool:
    """Whether the same op fails in the same way with numbers as with symbols.

    An op that cannot work on symbols, and rejects the numbers of a trial, may take other numbers.
    """
    is_same_op = fault.diagnostics[0].location == with_numbers.diagnostics[0].location
    return is_same_op and isinstance(fault, InvalidInput) == isinstance(with_numbers, InvalidInput)
