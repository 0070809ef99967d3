"""Finding the shape of every list's buffer.

What is read from one list often decides what is written to the next, so this takes turns with
shape inference.
"""

import math

import numpy as np

from tfbridge.analysis.list_families import Families, Family, find_item_type
from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import lists
from tfbridge.dialects.tf.inference import Known
from tfbridge.ir import (
    Builder,
    Operation,
    Shape,
    Value,
    apply_patterns,
    canonicalizer,
    symbol_table,
)
from tfbridge.passes.shapes.partial_evaluation import PartialEvaluator
from tfbridge.passes.shapes.shape_inference import shape_inference
from tfbridge.passes.state.containers.lengths import BUDGET, Lengths

_NEED_LENGTH = (lists.STACK, lists.LENGTH, *lists.CONCATS)
_ONLY_PUSHED = (
    *(lists.EMPTY, lists.PLACEHOLDER, lists.PUSH),
    *(lists.POP, lists.GET, lists.STACK, lists.LENGTH, lists.ELEMENT_SHAPE),
)


def size_lists(function: Operation) -> tuple[Families, Known]:
    """Sets the item type and the capacity of each family, as far as they can be known."""
    is_first = True
    while True:
        apply_patterns(function, canonicalizer)
        families, known = Families(function), PartialEvaluator()
        lengths = _lengths(function, families, known)
        changed = False
        for family in families.all:
            find_item_type(family, known)
            _set_capacity(family, lengths, known)
            changed |= _state_results(family, lengths, known)
            changed |= _state_only_item(family, known)
        # A read that became a gather has yet to show its shape to what is written.
        changed |= is_first and any(not f.item or f.item.shape is None for f in families.all)
        is_first = False
        if not changed:
            return families, known
        func.refresh_type(function)
        shape_inference(symbol_table(function), strict=True)


def _lengths(function: Operation, families: Families, known: Known) -> Lengths:
    """Most lists never change their length, and for those no loop needs following."""
    quick = Lengths(function, families, known, budget=0)
    if all(quick.of(v).exact is not None for family in families.all for v in family.values):
        return quick
    return Lengths(function, families, known, BUDGET)


def limit_of(family: Family, known: Known) -> float:
    """The most elements that the lists were created to allow."""
    stated = [
        known.ints(op.operands[1]) if op.name == lists.EMPTY else None
        for op in family.named(*lists.MAKERS)
    ]
    return max((each[0] if each and each[0] >= 0 else math.inf for each in stated), default=0)


def _set_capacity(family: Family, lengths: Lengths, known: Known) -> None:
    longest = max(lengths.of(value).high for value in family.values)
    is_limited = not family.named(lists.RESIZE, lists.SCATTER_INTO, lists.APPEND)
    family.capacity = min(longest, limit_of(family, known)) if is_limited else longest
    family.may_overflow = family.capacity < longest


def _state_results(family: Family, lengths: Lengths, known: Known) -> bool:
    """Tells the ops that read the family what is known of it. Returns whether that was news."""
    changed, item = False, family.item.shape if family.item else None
    for op in family.ops:
        count = lengths.of(op.operands[0]).exact if op.name in _NEED_LENGTH else None
        if op.name == lists.LENGTH and count is not None:
            op.replace([tf.constant(Builder.before(op), count)])
            changed = True
        elif op.name == lists.ELEMENT_SHAPE:
            changed |= _state_element_shape(op, family, known)
        elif op.name in lists.CONCATS:
            changed |= _refine(op.results[1], (count,))
            if item:
                total = None if count is None or item[0] is None else count * item[0]
                changed |= _refine(op.results[0], (total, *item[1:]))
        elif op.name in (lists.GET, lists.POP):
            changed |= _refine(op.results[-1], item)
        elif op.name in (lists.STACK, lists.GATHER) and item is not None:
            stated = tf.attribute(op, "num_elements") if op.name == lists.STACK else -1
            changed |= _refine(op.result, (count if stated < 0 else stated, *item))
    return changed


def _state_only_item(family: Family, known: Known) -> bool:
    """The gradient of a loop is handed shapes in lists, which get the same one in every turn."""
    reads = [op for op in family.named(lists.POP, lists.GET) if op.results[-1].use_count]
    if not reads or family.inner or any(op.name not in _ONLY_PUSHED for op in family.ops):
        return False
    pushed = [op.operands[1] for op in family.named(lists.PUSH)]
    if not pushed or pushed[0].type.dtype.kind != "i":
        return False
    first, *others = (known.value(each) for each in pushed)
    if first is None or any(each is None or not np.array_equal(first, each) for each in others):
        return False
    for op in reads:
        item = op.results[-1]
        item.replace_uses(tf.constant(Builder.before(op), first, item.type.element))
    return True


def _refine(value: Value, shape: Shape) -> bool:
    """A contradiction is left to the checks of the running program."""
    before = value.type
    value.type = tf.refine(before, before.with_shape(shape)) or before
    return value.type is not before


def _state_element_shape(op: Operation, family: Family, known: Known) -> bool:
    """A list answers with the shape that it was made with, whatever it holds."""
    for maker in family.named(*lists.MAKERS):
        declared = lists.declared_shape(maker)
        if declared and (sizes := known.value(declared)) is not None:
            op.replace([tf.constant(Builder.before(op), sizes, op.result.type.element)])
            return True
    return False
