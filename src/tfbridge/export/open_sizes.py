"""The inputs of an export, whose sizes may be named and bounded, and how `--shape` spells them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from tfbridge.dialects.tf.spelling import spell_shape, spell_type
from tfbridge.errors import InvalidInput
from tfbridge.ir import Array, TensorType
from tfbridge.ir.types import shapes_compatible
from tfbridge.kernels.symbol_names import symbols_in

BATCH = "b"
_SIZE = re.compile(
    r"(?P<plain>\d+|\?)"
    r"|(?:(?P<from>\d{1,9})<=)?(?P<named>(?:[1-9]\d*\*)?[A-Za-z]\w*)"
    r"(?:>=(?P<least>\d{1,9}))?(?:<=(?P<most>\d{1,9}))?",
    re.ASCII,
)
# JAX reads these as functions.
_RESERVED = ("floordiv", "max", "min", "mod")


class Bound(NamedTuple):
    """A limit on a symbol. Its text is a constraint for `jax.export`."""

    symbol: str
    relation: str
    """`<=` or `>=`."""
    limit: int

    def __str__(self) -> str:
        return f"{self.symbol} {self.relation} {self.limit}"


@dataclass(frozen=True)
class Sized:
    """An input of an export."""

    declared: TensorType
    sizes: tuple[int | str, ...]
    """Each is a number, a name, a multiple such as `2*k`, or `?` if it is yet to be named."""
    bounds: tuple[Bound, ...] = ()

    @property
    def type(self) -> TensorType:
        return self.declared.with_shape(
            tuple(n if isinstance(n, int) else None for n in self.sizes)
        )

    @property
    def text(self) -> str:
        """As `--shape` takes it."""
        return ",".join(str(n) if isinstance(n, int) else self._bounded(n) for n in self.sizes)

    def _bounded(self, size: str) -> str:
        factor, symbol = factored(size)
        low, high = limits(symbol, self.bounds)
        if high is None:
            return f"{size}>={factor * low}" if low > 1 else size
        return f"{factor * low}<=" * (low > 1) + f"{size}<={factor * high}"


Inputs: TypeAlias = Mapping[str, Sized | Array]
"""One that is given as an array is fixed at that value, and is no argument."""


def parse_sizes(name: str, declared: TensorType, text: str | None) -> Sized:
    """From what `--shape` says, or else from what the signature does."""
    if text is None:
        if declared.shape is None:
            wanted = f"give its sizes, as in --shape {name}={BATCH},16"
            raise InvalidInput(f"the input '{name}' is {spell_type(declared)}; {wanted}")
        return Sized(declared, tuple("?" if size is None else size for size in declared.shape))
    bare = re.sub(r"\s*(\*|[<>]=)\s*", r"\1", text.strip("[]()"))
    separator = "x" if re.fullmatch(r"[\d?]+(x[\d?]+)+", bare) else r"[\s,]+"
    words = [word for word in re.split(separator, bare) if word]
    found = [each for word in words if (each := _SIZE.fullmatch(word))]
    spelled = [each["plain"] or each["named"] for each in found]
    if len(found) < len(words) or any(factored(each)[1] in _RESERVED for each in spelled):
        raise InvalidInput(
            f"--shape takes sizes and names, with or without bounds, such as {name}=b,224,224,3 "
            f"or '{name}=b,n<=128', not '{text}'"
        )
    sizes = tuple(int(each) if each.isdecimal() else each for each in spelled)
    given = Sized(declared, sizes, tuple(bound for each in found for bound in _bounds(each)))
    pairs = zip(given.sizes, declared.shape or (), strict=False)
    opens_too_much = any(fixed is not None and size not in (fixed, "?") for size, fixed in pairs)
    if opens_too_much or not shapes_compatible(given.type.shape, declared.shape):
        wanted, shown = spell_shape(declared.shape), ", ".join(words)
        raise InvalidInput(f"the input '{name}' has the shape {wanted}, not [{shown}]")
    rows = zip(given.sizes, declared.shape or itertools.repeat(None), strict=False)
    return replace(given, sizes=tuple(size if fixed is None else fixed for size, fixed in rows))


def _bounds(size: re.Match[str]) -> Iterator[Bound]:
    factor, symbol = factored(size["named"] or "")
    for least in filter(None, (size["from"], size["least"])):
        yield Bound(symbol, ">=", -(-int(least) // factor))
    if size["most"]:
        yield Bound(symbol, "<=", int(size["most"]) // factor)


def factored(size: str) -> tuple[int, str]:
    """The multiple and the symbol."""
    factor, _, symbol = size.rpartition("*")
    return int(factor) if factor.isdecimal() else 1, symbol


def multiple(factor: int, symbol: str) -> str:
    return symbol if factor == 1 else f"{factor}*{symbol}"


def substituted_size(size: str, sizes: Mapping[str, str]) -> str:
    """`sizes` gives for some symbols the size that takes their place."""
    factor, symbol = factored(size)
    further, other = factored(sizes.get(symbol, symbol))
    return multiple(factor * further, other)


def open_inputs(inputs: Inputs) -> dict[str, Sized]:
    return {
        name: each
        for name, each in inputs.items()
        if isinstance(each, Sized) and not each.type.is_static
    }


def symbols_of_inputs(inputs: Inputs) -> list[str]:
    return symbols_in(size for each in open_inputs(inputs).values() for size in each.sizes)


def bounds_of(inputs: Inputs) -> list[Bound]:
    return list(dict.fromkeys(b for each in open_inputs(inputs).values() for b in each.bounds))


def resized(inputs: Inputs, change: Callable[[str], int | str]) -> Inputs:
    """`change` gets each size that is open. Bounds stay with the symbols that remain."""
    changed = dict(inputs)
    for name, each in open_inputs(inputs).items():
        sizes = tuple(n if isinstance(n, int) else change(n) for n in each.sizes)
        changed[name] = replace(each, sizes=sizes)
    return bounded(changed, bounds_of(inputs))


def bounded(inputs: Inputs, bounds: Sequence[Bound]) -> Inputs:
    """Each input gets just these bounds, for all of its symbols."""
    changed = dict(inputs)
    for name, each in inputs.items():
        if isinstance(each, Sized):
            own = {factored(size)[1] for size in each.sizes if isinstance(size, str)}
            changed[name] = replace(each, bounds=tuple(b for b in bounds if b.symbol in own))
    return changed


def limits(symbol: str, bounds: Sequence[Bound]) -> tuple[int, int | None]:
    """The least and the greatest value that the symbol may have."""
    own = [each for each in bounds if each.symbol == symbol]
    low = max([1, *(each.limit for each in own if each.relation == ">=")])
    return low, min((each.limit for each in own if each.relation == "<="), default=None)
