"""Lowering of the slices whose bounds are known only at run time."""

from collections.abc import Sequence

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.building import size_along
from tfbridge.dialects.tf.forwarding import invariant_source
from tfbridge.dialects.tf.slicing import MASKS
from tfbridge.dialects.tf.variables import assume
from tfbridge.ir import Builder, Operation, Value, function_pass, is_loop

Bound = int | Value


@function_pass("tfbridge-dynamic-indexing")
def dynamic_indexing(function: Operation) -> None:
    """Turns `x[i]`, and `x[i:i + n]` on a loop's counter or a random `i`, into gathers.

    A StridedSlice needs its bounds at compile time, and a gather does not. That a range does
    not run off the end, where TensorFlow would shorten it, becomes an assumption.
    """
    varying = _varying(function)
    for op in function.walk("tf.StridedSlice"):
        _rewrite(op, varying)


def _varying(function: Operation) -> set[Value]:
    found = {op.results[0] for op in function.walk(*traits.STATELESS_RANDOM)}
    for loop in filter(is_loop, function.walk()):
        carried = (each for region in loop.regions for each in region.entry.arguments)
        found.update(each for each in carried if invariant_source(each) is None)
    for op in function.walk() if found else ():
        if op.name not in traits.READS_ONLY_SHAPES and not found.isdisjoint(op.operands):
            found.update(op.results)
    return found


def _bounds(vector: Value) -> Sequence[Bound] | None:
    if pack := vector.defined_by("tf.Pack"):
        return [known[0] if (known := tf.constant_ints(each)) else each for each in pack.operands]
    return tf.constant_ints(vector)


def _length(start: Value, stop: Bound) -> int | None:
    """The n of `start + n`."""
    if isinstance(stop, Value) and (sum_ := stop.defined_by(*traits.ADDITION)):
        for one, other in (sum_.operands, sum_.operands[::-1]):
            if one is start and (amount := tf.constant_ints(other)):
                return max(amount[0], 0)
    return None


def _rewrite(op: Operation, varying: set[Value]) -> None:
    x, *vectors = op.operands
    begin, end, strides = map(_bounds, vectors)
    if begin is None or end is None or strides is None:
        return
    if not len(begin) == len(end) == len(strides):
        return
    masks = {name: tf.attribute(op, name) for name in MASKS}
    b, element = Builder.before(op), vectors[0].type.element
    begin, end, before = list(begin), list(end), x
    for entry, start in enumerate(begin):
        flags = {name for name, mask in masks.items() if mask >> entry & 1}
        if not isinstance(start, Value) or strides[entry] != 1:
            continue
        axis = _axis(entry, len(begin), masks)
        if "shrink_axis_mask" in flags and not flags & {"ellipsis_mask", "new_axis_mask"}:
            count, start = 1, _from_the_front(b, start, size_along(b, x, axis, element))
        elif flags or start not in varying or (length := _length(start, end[entry])) is None:
            continue
        else:
            count = length
            _assume_inside(b, start, count, size_along(b, x, axis, element))
        positions = tf.build(b, "AddV2", start, tf.constant(b, np.arange(count), element))
        x = tf.build(b, "GatherV2", x, positions, tf.constant(b, axis))
        begin[entry], end[entry] = 0, count
    if x is not before:
        op.set_operands([x, _vector(b, begin, vectors[0]), _vector(b, end, vectors[1]), vectors[2]])


def _axis(entry: int, count: int, masks: dict[str, int]) -> int:
    """After an ellipsis, axes count from the end."""
    indexing = [n for n in range(count) if not masks["new_axis_mask"] >> n & 1]
    if masks["ellipsis_mask"] & ((1 << entry) - 1):
        return -sum(n >= entry for n in indexing)
    return sum(n < entry for n in indexing)


def _assume_inside(b: Builder, start: Value, count: int, size: Value) -> None:
    zero, length = (tf.constant(b, each, start.type.element) for each in (0, count))
    starts_inside = tf.build(b, "GreaterEqual", start, zero)
    ends_inside = tf.build(b, "LessEqual", start, tf.build(b, "Sub", size, length))
    what = f"the slice of {count} elements from"
    assume(b, starts_inside, what, start, "counts from the end")
    assume(b, ends_inside, what, start, "runs off the end")


def _from_the_front(b: Builder, index: Value, size: Value) -> Value:
    is_negative = tf.build(b, "Less", index, tf.constant(b, 0, index.type.element))
    return tf.build(b, "SelectV2", is_negative, tf.build(b, "AddV2", index, size), index)


def _vector(b: Builder, bounds: Sequence[Bound], like: Value) -> Value:
    element = like.type.element
    parts = [each if isinstance(each, Value) else tf.constant(b, each, element) for each in bounds]
    return tf.build(b, "Pack", parts)
