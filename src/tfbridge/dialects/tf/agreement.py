"""Checking the types that control flow passes on against those that receive them."""

from collections.abc import Callable, Sequence

from tfbridge.dialects.tf.types import compatible
from tfbridge.errors import plural
from tfbridge.ir import Operation, Type

Labelled = tuple[str, Sequence[Type]]
"""What a message calls some values, and their types."""


def check_agree(
    op: Operation,
    first: Labelled,
    second: Labelled,
    agree: Callable[[Type, Type], bool] = compatible,
) -> None:
    (first_label, first_types), (second_label, second_types) = first, second
    if len(first_types) != len(second_types):
        count = plural(len(first_types), "value")
        raise op.error(f"has {count} in {first_label}, but {len(second_types)} in {second_label}")
    for number, (one, other) in enumerate(zip(first_types, second_types, strict=True)):
        if not agree(one, other):
            raise op.error(
                f"has {one} at position {number} of {first_label}, "
                f"which cannot be the {other} in {second_label}"
            )
