"""Ops that reorder dimensions or elements."""

from collections.abc import Sequence

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    axis_in,
    carrying,
    check_operands,
    check_rank,
    checks,
    merged,
    unknown_sizes,
)
from tfbridge.dialects.tf.evaluation import constant_ints, constant_permutation
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.ops.common_rules import like_first_operand
from tfbridge.dialects.tf.replacing import if_substitutable
from tfbridge.ir import (
    ComplexType,
    IntegerType,
    Operation,
    Type,
    Value,
    bf16,
    f16,
    f32,
    f64,
    folder,
)

shape_rule("tf.Reverse", "tf.ReverseV2", "tf.ReverseSequence", "tf.Roll")(like_first_operand)


def _axes(perm: Sequence[int]) -> list[int]:
    return [axis_in(axis, len(perm), "the permutation entry") for axis in perm]


def _permutation(perm: Sequence[int]) -> list[int]:
    if len(set(axes := _axes(perm))) != len(axes):
        raise Invalid(f"has the permutation {list(perm)}, which repeats an entry")
    return axes


@checks("tf.Transpose")
def _check_transpose(op: Operation) -> None:
    x, perm = op.operands
    check_rank(perm.type.shape, "a permutation", 1)
    merged(perm.type.shape, (x.type.rank,), "a permutation")
    wanted, shape, axes = unknown_sizes(x.type.rank), x.type.shape, constant_ints(perm)
    if shape is not None and axes is not None and len(axes) == len(shape):
        wanted = tuple(shape[axis] for axis in _axes(axes))
    merged(op.result.type.shape, wanted, "a result")


@shape_rule("tf.Transpose", "tf.ConjugateTranspose")
def _transpose_rule(op: Operation, known: Known) -> Inferred:
    x, perm = op.operands
    axes, shape = known.ints(perm), x.type.shape
    vector = perm.type.shape if axes is None else (len(axes),)
    (rank,) = merged(vector, (x.type.rank,), "a permutation") or (None,)
    if axes is None or shape is None:
        return carrying(x, unknown_sizes(rank))
    return carrying(x, tuple(shape[axis] for axis in _permutation(axes)))


def _is_ordinary(element: Type) -> bool:
    """Whether every device can transpose it."""
    if isinstance(element, IntegerType):
        return element.width not in (2, 4)
    return isinstance(element, ComplexType) or element in (f16, bf16, f32, f64)


@folder("tf.Transpose")
def _drop_idle_transposes(op: Operation) -> Value | None:
    x = op.operands[0]
    if (outer := constant_permutation(op)) is None:
        return None
    if outer == sorted(outer):
        return x if x.type is op.result.type else None
    first = x.defined_by("tf.Transpose")
    # In different blocks they may be on different devices, with the layout changed on purpose.
    if first is None or (first.parent is not op.parent and _is_ordinary(x.type.element)):
        return None
    inner = constant_permutation(first)
    if inner is None or len(inner) != len(outer) or [inner[a] for a in outer] != sorted(outer):
        return None
    return if_substitutable(op, first.operands[0])


@shape_rule("tf.InvertPermutation")
def _invert_permutation_rule(op: Operation, known: Known) -> Inferred:
    return check_rank(op.operands[0].type.shape, "a permutation", 1)


checks("tf.InvertPermutation")(check_operands)
