"""Rules for the types of an op's results."""

from collections.abc import Callable

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.evaluation import constant_array, flat_ints
from tfbridge.ir import Array, Hook, Operation, Shape, Type, Value


class Known:
    """What a rule may ask about operands. Shape inference answers more than this base does."""

    def value(self, value: Value) -> Array | None:
        """Its contents, if they are known at compile time."""
        return constant_array(value)

    def ints(self, value: Value) -> list[int] | None:
        """Its contents as a flat list of integers."""
        return flat_ints(self.value(value))

    def as_shape(self, value: Value) -> Shape:
        """A vector of sizes, read as a shape: negative or unknown entries are None."""
        if (sizes := self.ints(value)) is not None:
            unknown_rank = value.type.rank == 0 and sizes[0] < 0
            return None if unknown_rank else tuple(size if size >= 0 else None for size in sizes)
        return (None,) * value.type.size if value.type.rank == 1 and value.type.is_static else None


Inferred = Shape | Type
"""A whole type is for results that hold subtypes."""

shape_rule = Hook[Callable[[Operation, Known], Inferred | list[Inferred]]]()
"""Gives the result's shape, or a list for several, from operands that may be partly unknown.

It raises `Invalid` for operands that cannot go together.
"""


def infer_types(op: Operation, known: Known | None = None) -> list[Type] | None:
    """What the op's rule gives, apart from the types that it has now; None with no rule.

    Raises `Invalid` as the rule does.
    """
    if (rule := shape_rule.get(op.name)) is None:
        return None
    inferred = rule(op, known or Known())
    listed = inferred if isinstance(inferred, list) else [inferred]
    if len(listed) != len(op.results):
        raise Invalid(f"has {len(op.results)} results, but its operands call for {len(listed)}")
    return [
        each if isinstance(each, Type) else result.type.with_shape(each)
        for each, result in zip(listed, op.results, strict=True)
    ]
