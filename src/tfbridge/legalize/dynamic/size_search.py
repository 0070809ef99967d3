"""The search for the least that an op's kernel demands of open sizes: ties, limits and factors.

`holds` traces the kernel on symbols under a guess. `xla-legalize-tf` asserts what is found here,
and an export names its sizes by it, or suggests it.
"""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations, islice
from math import prod
from typing import TypeVar

T = TypeVar("T")

_MOST_TRIALS = 256
# The primes and powers of numbers that a network's strides and patches are likely to divide. The
# smaller come first, since a kernel that tries real sizes would overflow on the last.
_AMPLE_FACTORS = ({2: 5}, {2: 6, 3: 2, 5: 1, 7: 1}, {2: 10, 3: 3, 5: 3, 7: 2, 11: 1, 13: 1})


def split_ties(
    tied: Sequence[T], holds: Callable[[list[list[T]], list[T]], bool], may_all_leave: bool = False
) -> tuple[list[list[T]], list[T]]:
    """Of sizes that work when all are equal: the groups that can have their own, and the rest.

    Small groups leave first. `may_all_leave` is for a rest that is special, such as a number.
    """
    groups, rest = list[list[T]](), list(tied)
    subsets = (each for count in range(1, len(tied) + 1) for each in combinations(rest, count))
    for group in islice((each for each in subsets if all(x in rest for x in each)), _MOST_TRIALS):
        if not may_all_leave and 2 * len(group) > len(rest):
            break
        others = [each for each in rest if each not in group]
        if holds([*groups, list(group)], others):
            groups.append(list(group))
            rest[:] = others
    return groups, rest


def threshold(numbers: range, holds: Callable[[int], bool]) -> int:
    """The first number from which on it holds, or else `numbers.stop`. Small ones cost least."""
    low, high = 0, 0
    while high < len(numbers) and not holds(numbers[high]):
        low, high = high + 1, 2 * high + 1
    return numbers.start + bisect_left(numbers, True, low, min(high, len(numbers)), key=holds)


def least_factors(sizes: Sequence[T], holds: Callable[[Mapping[T, int]], bool]) -> dict[T, int]:
    """What sizes must be multiples of. It is empty if none must, or if that is not enough."""
    for powers in _AMPLE_FACTORS:
        if holds(factors := dict.fromkeys(sizes, prod(map(pow, powers, powers.values())))):
            break
    else:
        return {}
    for size in sizes:
        for prime, most in powers.items():
            others = factors[size] // prime**most

            def is_enough(power: int, size: T = size, prime: int = prime, n: int = others) -> bool:
                return holds(factors | {size: n * prime**power})

            factors[size] = others * prime ** threshold(range(most), is_enough)
    return {size: factor for size, factor in factors.items() if factor > 1}
