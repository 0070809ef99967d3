"""Inputs whose sizes are named, not fixed, and finding the sizes that cannot stay so."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

from tfbridge.dialects.tf.spelling import spell_shape, spell_type
from tfbridge.errors import InvalidInput
from tfbridge.ir import Array, CompileError, TensorType
from tfbridge.ir.types import shapes_compatible

T = TypeVar("T")

_BATCH = "b"
_SIZE = re.compile(r"\d+|\?|(?:[1-9]\d*\*)?[A-Za-z]\w*", re.ASCII)
# JAX reads these as functions.
_RESERVED = ("floordiv", "max", "min", "mod")
# Stands in for a size in a trial. Windows and strides of common networks fit it.
_TRIAL_SIZE = 64


@dataclass(frozen=True)
class Sized:
    """An input of an export."""

    declared: TensorType
    sizes: tuple[int | str, ...]
    """Each is a number, a name, a multiple such as `2*k`, or `?` if it is yet to be named."""

    @property
    def type(self) -> TensorType:
        return self.declared.with_shape(
            tuple(n if isinstance(n, int) else None for n in self.sizes)
        )

    @property
    def text(self) -> str:
        return ",".join(map(str, self.sizes))


Inputs: TypeAlias = Mapping[str, Sized | Array]
"""One that is given as an array is fixed at that value, and is no argument."""


def parse_sizes(name: str, declared: TensorType, text: str | None) -> Sized:
    """From what `--shape` says, or else from what the signature does."""
    if text is None:
        if declared.shape is None:
            wanted = f"give its sizes, as in --shape {name}={_BATCH},16"
            raise InvalidInput(f"the input '{name}' is {spell_type(declared)}; {wanted}")
        return Sized(declared, tuple("?" if size is None else size for size in declared.shape))
    bare = re.sub(r"\s*\*\s*", "*", text.strip("[]()"))
    separator = "x" if re.fullmatch(r"[\d?]+(x[\d?]+)+", bare) else r"[\s,]+"
    words = [word for word in re.split(separator, bare) if word]
    if not all(_SIZE.fullmatch(word) and _symbol(word) not in _RESERVED for word in words):
        raise InvalidInput(
            f"--shape takes sizes and names, such as {name}=b,224,224,3, not '{text}'"
        )
    given = Sized(declared, tuple(int(word) if word.isdecimal() else word for word in words))
    pairs = zip(given.sizes, declared.shape or (), strict=False)
    opens_too_much = any(fixed is not None and size not in (fixed, "?") for size, fixed in pairs)
    if opens_too_much or not shapes_compatible(given.type.shape, declared.shape):
        wanted, shown = spell_shape(declared.shape), ", ".join(words)
        raise InvalidInput(f"the input '{name}' has the shape {wanted}, not [{shown}]")
    rows = zip(given.sizes, declared.shape or itertools.repeat(None), strict=False)
    return replace(given, sizes=tuple(size if fixed is None else fixed for size, fixed in rows))


def _symbol(size: str) -> str:
    return size.rpartition("*")[2]


def open_inputs(inputs: Inputs) -> dict[str, Sized]:
    return {
        name: each
        for name, each in inputs.items()
        if isinstance(each, Sized) and not each.type.is_static
    }


def _symbols(inputs: Inputs) -> list[str]:
    sizes = (size for each in open_inputs(inputs).values() for size in each.sizes)
    return list(dict.fromkeys(_symbol(size) for size in sizes if isinstance(size, str)))


def _changed(inputs: Inputs, change: Callable[[int, str], int | str]) -> Inputs:
    """`change` gets the axis and the size, for each size that is open."""
    changed = dict(inputs)
    for name, each in open_inputs(inputs).items():
        sizes = (n if isinstance(n, int) else change(a, n) for a, n in enumerate(each.sizes))
        changed[name] = replace(each, sizes=tuple(sizes))
    return changed


def _named(inputs: Inputs, share_axes: bool) -> Inputs:
    """First sizes share one name. With `share_axes`, so do those on any other one axis."""
    taken, opened = set(_symbols(inputs)), open_inputs(inputs).values()
    fresh = (f"n{count}" for count in itertools.count(1) if f"n{count}" not in taken)
    shared = {
        axis: size
        for each in opened
        for axis, size in enumerate(each.sizes)
        if isinstance(size, str) and size != "?"
    }
    shared.setdefault(0, next(fresh) if _BATCH in taken and 0 not in shared else _BATCH)

    def name(axis: int, size: str) -> str:
        if size != "?":
            return size
        if axis and not share_axes:
            return next(fresh)
        return shared.get(axis) or shared.setdefault(axis, next(fresh))

    return _changed(inputs, name)


def _for_trial(inputs: Inputs, fixed: Collection[str]) -> Inputs:
    def fix(axis: int, size: str) -> int | str:
        return _TRIAL_SIZE * int(size.rpartition("*")[0] or 1) if _symbol(size) in fixed else size

    return _changed(inputs, fix)


def with_named_sizes(inputs: Inputs, build: Callable[[Inputs], T]) -> T:
    """Builds with sizes as independent as the model allows, or says which must be fixed."""
    apart, together = _named(inputs, share_axes=False), _named(inputs, share_axes=True)
    if len(_symbols(apart)) > len(_symbols(together)):
        try:
            return build(apart)
        except CompileError:
            pass
    try:
        return build(together)
    except CompileError as fault:
        if not _symbols(together):
            raise
        raise _asking_for_sizes(fault, together, build) from None


def _asking_for_sizes(
    fault: CompileError, inputs: Inputs, build: Callable[[Inputs], object]
) -> CompileError:
    def fault_with(fixed: Collection[str]) -> CompileError | None:
        try:
            build(_for_trial(inputs, fixed))
        except CompileError as other:
            return other
        return None

    needed, first = _symbols(inputs), fault.diagnostics[0]
    if (other := fault_with(needed)) is None:
        for symbol in _symbols(inputs):
            if (fewer := [each for each in needed if each != symbol]) and not fault_with(fewer):
                needed = fewer
    elif str(other) == str(fault):
        return fault  # Open sizes are not to blame.
    asked = _changed(inputs, lambda _, size: f"<{size}>" if _symbol(size) in needed else size)
    flags = " ".join(
        f"--shape {name}={each.text}"
        for name, each in open_inputs(asked).items()
        if each != inputs[name]
    )
    which = f"the size{'s' * (len(needed) > 1)} {', '.join(needed)}"
    advice = f"{which} cannot stay open; give {flags}, with a number for each <...>"
    return CompileError([replace(first, notes=(advice,))])
