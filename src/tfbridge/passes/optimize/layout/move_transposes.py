"""The second half of layout optimization: cancelling the transposes that the first adds."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from tfbridge.dialects import tf
from tfbridge.dialects.tf.evaluation import constant_axes, constant_permutation
from tfbridge.errors import Error
from tfbridge.ir import Builder, Operation, Value, fold, function_pass
from tfbridge.passes.optimize.layout import formats

# Transposes that do not cancel pile up as they travel, and moving whole piles is quadratic.
_MOST_CROSSINGS = 4


@function_pass("tf-move-transposes")
def move_transposes(
    function: Operation, *, direction: str = "begin", fold_transpose_in_ops: bool = True
) -> None:
    """Moves transposes across elementwise ops, to the `begin` or `end`, and drops inverse pairs.

    On the way to the end they also cross Pad, Mean, MaxPool and batch norm for inference, whose
    axes are renumbered to suit, unless `fold-transpose-in-ops` is off.
    """
    if direction not in ("begin", "end"):
        raise Error(f"the option direction takes begin or end, not '{direction}'")
    ops = list(function.walk())
    for op in reversed(ops) if direction == "begin" else ops:
        if tf.has_trait(op.name, "LayoutAgnostic"):
            move = _hoist if direction == "begin" else _sink
        elif direction == "end" and fold_transpose_in_ops and op.name in _ADAPTERS:
            move = _sink_by_adapting
        else:
            continue
        for _ in range(_MOST_CROSSINGS):
            if not move(op):
                break
    for op in function.walk("tf.Transpose"):
        _cancel(op)


class _Permutation(NamedTuple):
    """The order of a transpose, and the constant that holds it."""

    constant: Value
    order: list[int]

    def move_to_top(self) -> None:
        """From there it reaches wherever in the block the transposes go."""
        assert self.constant.op is not None and self.constant.block.first is not None
        self.constant.op.move_before(self.constant.block.first)


def _shared_permutation(op: Operation, others: Iterable[Operation | None]) -> _Permutation | None:
    """What the others transpose by, if they are all like transposes in the block of `op`."""
    shared = None
    for other in others:
        if other is None or other.name != "tf.Transpose" or other.parent is not op.parent:
            return None
        if not (order := constant_permutation(other)) or (shared and shared.order != order):
            return None
        shared = _Permutation(other.operands[1], order)
    return shared


def _have_rank(op: Operation, rank: int) -> bool:
    """Operands of a lower rank broadcast by position, which a transpose would upset."""
    return len(op.operands) == 1 or all(operand.type.rank == rank for operand in op.operands)


def _hoist(op: Operation) -> bool:
    """transpose(f(x)) is f(transpose(x))."""
    transposes = op.users
    permutation = _shared_permutation(op, transposes)
    if permutation is None or not _have_rank(op, len(permutation.order)):
        return False
    if len({transpose.result.type for transpose in transposes}) > 1:
        return False
    permutation.move_to_top()
    op.result.type = transposes[0].result.type
    formats.forget_shapes(op)
    for transpose in transposes:
        transpose.replace(op.results)
    b = Builder.before(op)
    op.set_operands([formats.transposed(b, x, *permutation) for x in op.operands])
    return True


def _sink(op: Operation) -> bool:
    """f(transpose(x)) is transpose(f(x))."""
    permutation = _shared_permutation(op, [operand.op for operand in op.operands])
    if permutation is None or op.result.type.rank not in (None, len(permutation.order)):
        return False
    permutation.move_to_top()
    for number in range(len(op.operands)):
        _bypass(op, number)
    formats.transpose_result(Builder.after(op), op.result, *permutation)
    return True


def _sink_by_adapting(op: Operation) -> bool:
    permutation = _shared_permutation(op, [op.operands[0].op])
    if permutation is None or (order := _ADAPTERS[op.name](op, permutation.order)) is None:
        return False
    permutation.move_to_top()
    _bypass(op, 0)
    if order != sorted(order):
        b = Builder.after(op)
        constant = permutation.constant if order == permutation.order else tf.constant(b, order)
        formats.transpose_result(b, op.results[0], constant, order)
    return True


def _bypass(op: Operation, number: int) -> None:
    transpose = op.operands[number].op
    assert transpose is not None
    op.set_operand(number, transpose.operands[0])
    formats.forget_shapes(op)
    transpose.erase_if_unused()


def _cancel(transpose: Operation) -> None:
    (same,) = fold(transpose) or [None]
    if isinstance(same, Value):
        inner = transpose.operands[0].defined_by("tf.Transpose")
        transpose.replace([same])
        if inner and not inner.is_used:
            inner.erase()


def _adapt_format(op: Operation, order: list[int]) -> list[int] | None:
    # In training the format matters for speed, and has been chosen.
    if op.name != "tf.MaxPool" and tf.attribute(op, "is_training"):
        return None
    if not formats.can_switch_format(op, [op.operands[0], op.results[0]]):
        return None
    current = tf.attribute(op, "data_format")
    if order != formats.order_between(formats.OTHER_FORMAT[current], current):
        return None
    formats.switch_format(op)
    return order


def _adapt_paddings(op: Operation, order: list[int]) -> list[int] | None:
    paddings = tf.constant_array(op.operands[1])
    if paddings is None or paddings.shape != (len(order), 2):
        return None
    op.set_operand(1, tf.constant(Builder.before(op), paddings[formats.inverse(order)]))
    return order


def _adapt_reduction(op: Operation, order: list[int]) -> list[int] | None:
    if (axes := constant_axes(op.operands[1], len(order))) is None:
        return None
    reduced = [order[axis] for axis in axes]
    op.set_operand(1, tf.constant(Builder.before(op), reduced))
    if tf.attribute(op, "keep_dims"):
        return order
    return _renumbered([axis for axis in order if axis not in reduced])


def _renumbered(axes: Sequence[int]) -> list[int]:
    return [sorted(axes).index(axis) for axis in axes]


# Each makes an op fit its first operand as it was before a transpose by the given order, and
# returns the order that its result then needs; or it returns None, and changes nothing.
_ADAPTERS: dict[str, Callable[[Operation, list[int]], list[int] | None]] = {
    "tf.FusedBatchNormV2": _adapt_format,
    "tf.FusedBatchNormV3": _adapt_format,
    "tf.MaxPool": _adapt_format,
    "tf.Mean": _adapt_reduction,
    "tf.Pad": _adapt_paddings,
}
