"""Horizontal fusion of matrix products."""

from collections import defaultdict
from collections.abc import Sequence

from tfbridge.analysis.weights import FixedValues
from tfbridge.dialects import tf
from tfbridge.ir import Block, Builder, Operation, Value, function_pass

# With more rows the arithmetic outweighs starting a product, and slicing the result costs a copy.
_MOST_ROWS = 64


@function_pass("tfbridge-merge-products")
def merge_products(function: Operation) -> None:
    """Makes one product of those that apply different weights to the same few rows.

    Attention's queries, keys and values are the usual case.
    """
    fixed = FixedValues(function)
    siblings: dict[tuple[Block, Value], list[Operation]] = defaultdict(list)
    for op in function.walk("tf.MatMul"):
        x, weights = op.operands
        is_plain = not (op.attributes.get("transpose_a") or op.attributes.get("transpose_b"))
        if is_plain and _is_small(op) and _is_ready(weights, fixed) and x not in fixed:
            siblings[op.block, x].append(op)
    for group in siblings.values():
        if len(group) > 1:
            _merge(group)


def _is_small(op: Operation) -> bool:
    types = (*op.operand_types, op.result.type)
    if not all(type.is_static and type.rank == 2 for type in types):
        return False
    return types[0].dims[0] <= _MOST_ROWS and types[0].dims[1] == types[1].dims[0]


def _is_ready(weights: Value, fixed: FixedValues) -> bool:
    """An argument is there wherever the merged product goes, and merging frees its own copy."""
    return weights.op is None and weights.use_count == 1 and weights in fixed


def _merge(group: Sequence[Operation]) -> None:
    b = Builder.before(group[0])
    columns = tf.constant(b, 1)
    weights = tf.build(b, "ConcatV2", [op.operands[1] for op in group], columns)
    product = tf.build(b, "MatMul", group[0].operands[0], weights)
    widths = tf.constant(b, [op.result.type.dims[1] for op in group])
    parts = tf.build_op(b, "SplitV", product, widths, columns, num_split=len(group)).results
    for op, part in zip(group, parts, strict=True):
        op.replace([part])
