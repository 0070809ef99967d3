"""What the equation of an Einsum says of its operands and its result.

Unlike NumPy's, it broadcasts only under `...`, and a repeated output label is a diagonal.
"""

import re
from collections.abc import Sequence

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import broadcast, merged_size
from tfbridge.errors import plural
from tfbridge.ir import Dim, Shape

Label = str | int
"""A letter, or for an axis under `...` its place counted from the end of those: -1, -2, ..."""

_ELLIPSIS = "..."
_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")


def _terms(equation: str, operands: int) -> list[str]:
    """One for each operand, and then the result's."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    if not arrow or len(terms := [*inputs.split(","), output]) != operands + 1:
        raise Invalid(f"has {plural(operands, 'operand')} for the equation {equation!r}")
    for term in terms:
        if not _TERM.fullmatch(term):
            raise Invalid(f"cannot read the subscripts {term!r}")
    return terms


def einsum_shape(equation: str, shapes: Sequence[Shape]) -> Shape:
    *terms, output = _terms(equation, len(shapes))
    sizes: dict[str, Dim] = {}
    batch = broadcast(*[_bind_labels(*pair, sizes) for pair in zip(terms, shapes, strict=True)])
    before, ellipsis, after = output.partition(_ELLIPSIS)
    if not sizes.keys() >= set(before + after):
        raise Invalid(f"has output labels in {equation!r} that no input has")
    if batch and not ellipsis:
        raise Invalid(f"has no place in the output of {equation!r} for what '...' stands for")
    if ellipsis and batch is None:
        return None
    return (*map(sizes.get, before), *(batch or ()), *map(sizes.get, after))


def _bind_labels(term: str, shape: Shape, sizes: dict[str, Dim]) -> Shape:
    """Notes the size of each label, and returns the dimensions that an ellipsis stands for."""
    before, ellipsis, after = term.partition(_ELLIPSIS)
    labels = before + after
    dims = (None,) * len(labels) if shape is None else shape
    if len(dims) < len(labels) or (len(dims) > len(labels) and not ellipsis):
        raise Invalid(f"labels an operand of {plural(len(dims), 'dimension')} with {term!r}")
    end = len(dims) - len(after)
    for label, size in zip(labels, dims[: len(before)] + dims[end:], strict=True):
        sizes[label] = merged_size(sizes.get(label), size, f"the dimensions labelled {label!r}")
    return None if ellipsis and shape is None else dims[len(before) : end]


def axis_labels(equation: str, shapes: Sequence[Shape]) -> list[list[Label]]:
    """Of each operand, and then of the result. It raises `Invalid` as `einsum_shape` does."""
    shapes = [*shapes, einsum_shape(equation, shapes)]
    labels: list[list[Label]] = []
    for term, shape in zip(_terms(equation, len(shapes) - 1), shapes, strict=True):
        if shape is None:
            raise Invalid("needs the ranks of its operands")
        before, _, after = term.partition(_ELLIPSIS)
        labels.append([*before, *range(len(before + after) - len(shape), 0), *after])
    return labels
