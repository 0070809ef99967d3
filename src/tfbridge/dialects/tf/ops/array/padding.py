"""Padding with a value or with a mirror image."""

from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    Dims,
    check_not_negative,
    checks_ranks,
    merged,
    total,
    unknown_sizes,
)
from tfbridge.dialects.tf.inference import Known, shape_rule
from tfbridge.ir import Array, Operation, Shape

_PADS = ("tf.Pad", "tf.PadV2", "tf.MirrorPad", "tf.MirrorPadGrad")
checks_ranks(*_PADS, paddings=2)


def padded(shape: Dims, paddings: Array, sign: int = 1) -> Dims:
    """A `sign` of -1 takes the paddings off."""
    merged(paddings.shape, (len(shape), 2), "paddings")
    check_not_negative(paddings.ravel().tolist(), "its paddings")
    rows = zip(shape, paddings.tolist(), strict=True)
    sizes = tuple(total([size, sign * sum(pair)]) for size, pair in rows)
    if any(size is not None and size < 0 for size in sizes):
        raise Invalid(f"takes {paddings.tolist()} off dimensions that are smaller")
    return sizes


@shape_rule(*_PADS)
def _pad_rule(op: Operation, known: Known) -> Shape:
    x, paddings = op.operands[:2]
    rank, _ = merged(paddings.type.shape, (x.type.rank, 2), "paddings") or (None, 2)
    amounts = known.value(paddings)
    if amounts is None or x.type.shape is None:
        return unknown_sizes(rank)
    return padded(x.type.shape, amounts, -1 if op.name == "tf.MirrorPadGrad" else 1)
