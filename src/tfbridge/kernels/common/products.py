"""The checks of matrix and tensor products."""

import re
from collections.abc import Sequence

from tfbridge.dialects.tf import Invalid
from tfbridge.kernels.common.expectations import Tensor, common_shape
from tfbridge.kernels.common.operands import Ints

_SUBSCRIPTS = re.compile(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)")


def check_factors(a: Tensor, b: Tensor) -> None:
    if a.shape[-1] != b.shape[-2]:
        raise Invalid(f"cannot multiply matrices of {list(a.shape[-2:])} and {list(b.shape[-2:])}")
    common_shape(a.shape[:-2], b.shape[:-2])


def check_same_batch(x: Tensor, y: Tensor) -> None:
    if x.shape[:-2] != y.shape[:-2]:
        raise Invalid(f"does not broadcast, and has operands {list(x.shape)} and {list(y.shape)}")


def _split(term: str) -> tuple[str, str, str]:
    if (match := _SUBSCRIPTS.fullmatch(term)) is None:
        raise Invalid(f"cannot read the subscripts {term!r}")
    return match[1], match[2] or "", match[3]


def einsum_labels(equation: str, shapes: Sequence[Ints]) -> tuple[list[list[int]], list[int]]:
    """A small number for each axis of each operand, and of the result.

    Unlike NumPy's, it broadcasts only under `...`, and a repeated output label is a diagonal.
    """
    left, arrow, output = equation.replace(" ", "").partition("->")
    if not arrow or len(terms := left.split(",")) != len(shapes):
        raise Invalid(f"has {len(shapes)} operands, which do not fit the equation {equation!r}")
    batch: tuple[int, ...] = ()
    sizes: dict[str, int] = {}
    spelled: list[list[str | int]] = []
    for term, shape in zip(terms, shapes, strict=True):
        before, ellipsis, after = _split(term)
        start, end = len(before), len(shape) - len(after)
        if end < start or (end > start and not ellipsis):
            raise Invalid(f"has the subscripts {term!r} for an operand of rank {len(shape)}")
        batch = common_shape(batch, shape[start:end])
        for label, size in zip(before + after, (*shape[:start], *shape[end:]), strict=True):
            if sizes.setdefault(label, size) != size:
                raise Invalid(f"has both {sizes[label]} and {size} as the size of {label!r}")
        spelled.append([*before, *range(start - end, 0), *after])
    before, ellipsis, after = _split(output)
    if not sizes.keys() >= set(before + after) or (batch and not ellipsis):
        raise Invalid(f"has an output in {equation!r} that does not follow from the inputs")
    spelled.append([*before, *range(-len(batch), 0), *after])
    numbers: dict[str | int, int] = {}
    *labels, result = ([numbers.setdefault(each, len(numbers)) for each in t] for t in spelled)
    return labels, result
