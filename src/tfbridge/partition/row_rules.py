"""For each op, the roles of its results among the rows of a batch, from those of its operands."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf import traits
from tfbridge.dialects.tf.einsum import axis_labels
from tfbridge.dialects.tf.evaluation import evaluate_with_numpy
from tfbridge.dialects.tf.slicing import expanded_entries
from tfbridge.ir import Array, Hook
from tfbridge.partition.row_roles import PROBE_ROWS, Role, Rows, Site, Sizes, Unproved, Verdict


def result_roles(site: Site) -> Sequence[Role]:
    """For an op without regions."""
    op = site.op
    site.require(op.spec.pure or op.name in traits.ONLY_READS or _rule.get(op.name))
    if not any(site.roles):
        return [None] * len(op.results)
    if op.name in traits.IDENTITY:
        return site.roles
    if op.name in ("tf.Shape", "tf.ShapeN"):
        return [_shape(site, number) for number in range(len(op.operands))]
    if all(isinstance(each, Sizes | None) for each in site.roles) and op.name not in _FILLS:
        return _arithmetic_on_sizes(site)
    if (rule := _rule.get(op.name)) is None:
        raise Unproved(op)
    role = rule(site)
    return role if isinstance(role, list) else [role] * len(op.results)


# Sizes


def _sizes(degrees: Array) -> Sizes | None:
    return Sizes(degrees) if degrees.any() else None


def _shape(site: Site, number: int) -> Role:
    if not isinstance(role := site.roles[number], Rows):
        return None
    degrees = np.arange(site.rank(number)) == role.axis
    return Sizes(degrees.astype(site.op.results[number].type.dtype))


def _arithmetic_on_sizes(site: Site) -> list[Role]:
    op, numbers = site.op, range(len(site.roles))
    if op.name in traits.MOVES_ELEMENTS:
        moved = numbers[traits.MOVES_ELEMENTS[op.name]]
        site.require(not any(site.roles[n] for n in numbers if n not in moved))
        operands = [site.degrees(n) if n in moved else site.array(n) for n in numbers]
        site.require(results := evaluate_with_numpy(op, operands))
        return [_sizes(each) for each in results or ()]
    if op.name == "tf.Mul":
        return [_sizes(np.asarray(site.degrees(0) + site.degrees(1)))]
    if op.name == "tf.Prod":
        axes, keeps = tuple(site.axes(1, site.rank(0))), tf.attribute(op, "keep_dims")
        degrees = site.degrees(0)
        return [_sizes(np.asarray(degrees.sum(axes, degrees.dtype, keepdims=keeps)))]
    site.require(op.name == "tf.Cast" and op.results[0].type.dtype in (np.int32, np.int64))
    return [Sizes(site.degrees(0).astype(op.results[0].type.dtype))]


# Rules

_rule = Hook[Callable[[Site], Role | list[Role]]]()
_FILLS = traits.family("BroadcastTo Fill Tile TensorListReserve")
"""Those that can make rows out of sizes and shared values alone."""


def _without(site: Site, axis: int, dropped: Sequence[int]) -> Rows:
    site.require(axis not in dropped)
    return Rows(axis - sum(each < axis for each in set(dropped)))


def _unless(site: Site, axis: int, worked_on: Sequence[int]) -> Rows:
    site.require(axis not in worked_on)
    return Rows(axis)


@_rule(*traits.ELEMENTWISE)
def _elementwise(site: Site) -> Role:
    return site.aligned(range(len(site.roles)))


@_rule(*traits.MAPS_ELEMENTS)
def _mapped(site: Site) -> Role:
    axis = site.only(0)
    if site.op.name == "tf.EnsureShape" and (shape := tf.attribute(site.op, "shape").shape):
        site.require(shape[axis : axis + 1] == (None,))
    return Rows(axis)


@_rule("tf.LookupTableFindV2")
def _lookup(site: Site) -> Role:
    site.require(site.rank(2) == 0 and site.op.results[0].type.rank == site.rank(1))
    return Rows(site.only(1))


@_rule("tf.Select")
def _select(site: Site) -> Role:
    site.require(site.rank(0) in (0, site.rank(1)) or site.roles == [Rows(0)] * 3)
    return site.aligned([0, 1, 2] if site.rank(0) in (0, site.rank(1)) else [1, 2])


@_rule(*traits.PER_EXAMPLE)
def _per_example(site: Site) -> Role:
    attributes = site.op.attributes
    site.require(site.only(0) == 0 and site.rank(0) > 1)
    site.require(str(attributes.get("data_format", "N")).startswith("N"))
    site.require(all((attributes.get(key) or [1])[0] == 1 for key in ("ksize", "strides")))
    site.require(not any(attributes.get("explicit_paddings", ())[:2]))
    return Rows(0)


@_rule(*traits.TRANSPOSED_CONVOLUTION)
def _transposed_convolution(site: Site) -> Role:
    site.require(site.only(2, but=[0]) == 0 and site.batch_entry(0) == 0)
    return Rows(0)


@_rule(*traits.BATCH_NORM)
def _batch_norm(site: Site) -> list[Role]:
    statistics = site.op.results[1:]
    site.require(not tf.attribute(site.op, "is_training") and site.only(0) == 0)
    site.require(not any(each.uses for each in statistics))
    return [Rows(0), *[None] * len(statistics)]


@_rule("tf.BiasAdd")
def _bias_add(site: Site) -> Role:
    is_first = tf.attribute(site.op, "data_format") == "NCHW"
    return _unless(site, site.only(0), [1 if is_first else site.rank(0) - 1])


@_rule("tf.LogSoftmax", "tf.Softmax", "tf.TopKV2")
def _along_last_axis(site: Site) -> Role:
    return _unless(site, site.only(0), [site.rank(0) - 1])


@_rule(*traits.CUMULATIVE, "tf.ReverseV2")
def _along_axes(site: Site) -> Role:
    return _unless(site, site.only(0), site.axes(1, site.rank(0)))


@_rule(*traits.REDUCTION, "tf.ArgMax", "tf.ArgMin")
def _reduction(site: Site) -> Role:
    axis, axes = site.only(0), site.axes(1, site.rank(0))
    if site.op.name == "tf.All" and axis in axes:
        return Verdict()
    keeps = site.op.name in traits.REDUCTION and tf.attribute(site.op, "keep_dims")
    return (_unless if keeps else _without)(site, axis, axes)


@_rule("tf.MatMul")
def _matrix_product(site: Site) -> Role:
    site.require(site.only(0) == int(tf.attribute(site.op, "transpose_a")))
    return Rows(0)


@_rule(*traits.BATCH_MATMUL)
def _batched_product(site: Site) -> Role:
    rank = max(site.rank(0), site.rank(1))
    if not site.roles[1] and site.axis(0) == site.rank(0) - 2 + tf.attribute(site.op, "adj_x"):
        return Rows(rank - 2)
    return _unless(site, site.aligned([0, 1]).axis, [rank - 2, rank - 1])


@_rule("tf.Einsum")
def _einsum(site: Site) -> Role:
    shapes = list(map(site.shape, range(len(site.roles))))
    *terms, result = axis_labels(tf.attribute(site.op, "equation"), shapes)
    first = next(n for n, role in enumerate(site.roles) if role)
    label, size = terms[first][site.axis(first)], site.shape(first)[site.axis(first)]
    for number, term in enumerate(terms):
        if label in term or site.roles[number]:
            axis = site.axis(number)
            site.require(term.count(label) == 1 and term[axis] == label)
            site.require(size and site.shape(number)[axis] == size)
    site.require(result.count(label) == 1)
    return Rows(result.index(label))


@_rule("tf.Reshape")
def _reshape(site: Site) -> Role:
    """The axes before the rows must hold as many elements as they did."""
    axis, sizes = site.only(0, but=[1]), site.ints(1)
    site.require(site.op.operands[0].type.is_static and (site.roles[1] or -1 in sizes))
    before = [size or 0 for size in site.shape(0)]
    new_axis = site.batch_entry(1) if site.roles[1] else sizes.index(-1)
    if site.roles[1]:
        sizes[new_axis] //= PROBE_ROWS
    row, stated = math.prod(before) // PROBE_ROWS, math.prod(size for size in sizes if size != -1)
    site.require(stated and (row % stated == 0 if -1 in sizes else row == stated))
    after = [row // stated if size == -1 else size for size in sizes]
    site.require(math.prod(after[:new_axis]) == math.prod(before[:axis]))
    return Rows(new_axis)


@_rule("tf.ExpandDims")
def _expand_dims(site: Site) -> Role:
    axis = site.only(0)
    return Rows(axis + (site.axes(1, site.rank(0) + 1)[0] <= axis))


@_rule("tf.Squeeze")
def _squeeze(site: Site) -> Role:
    site.require(axes := tf.attribute(site.op, "squeeze_dims"))  # Or a batch of 1 loses its axis.
    return _without(site, site.only(0), [each % site.rank(0) for each in axes])


@_rule("tf.Transpose")
def _transpose(site: Site) -> Role:
    axis, order = site.only(0), site.axes(1, site.rank(0))
    site.require(axis in order)
    return Rows(order.index(axis))


@_rule("tf.ConcatV2")
def _concatenate(site: Site) -> Role:
    site.require(len(set(site.roles[:-1])) == 1)
    return _unless(site, site.axis(0), site.axes(-1, site.rank(0)))


@_rule("tf.Pack")
def _pack(site: Site) -> Role:
    site.require(len(set(site.roles)) == 1)
    axis = site.axis(0)
    return Rows(axis + (tf.attribute(site.op, "axis") % (site.rank(0) + 1) <= axis))


@_rule("tf.Unpack")
def _unpack(site: Site) -> Role:
    return _without(site, site.only(0), [tf.attribute(site.op, "axis") % site.rank(0)])


@_rule("tf.Split", "tf.SplitV")
def _split(site: Site) -> Role:
    value, axis = (1, 0) if site.op.name == "tf.Split" else (0, 2)
    return _unless(site, site.only(value), site.axes(axis, site.rank(value)))


@_rule("tf.MirrorPad", "tf.Pad", "tf.PadV2")
def _pad(site: Site) -> Role:
    axis = site.only(0)
    site.require(site.ints(1)[2 * axis : 2 * axis + 2] == [0, 0])
    return Rows(axis)


@_rule("tf.Slice")
def _slice(site: Site) -> Role:
    axis = site.only(0, but=[2])
    site.require(site.ints(1)[axis : axis + 1] == [0])
    if site.roles[2]:
        site.require(site.batch_entry(2) == axis and site.ints(2)[axis] == site.shape(0)[axis])
    else:
        site.require(site.ints(2)[axis : axis + 1] == [-1])
    return Rows(axis)


@_rule("tf.StridedSlice")
def _strided_slice(site: Site) -> Role:
    axis, strides = site.only(0), site.ints(3)

    def has(mask: str, entry: int | None) -> bool:
        return entry is not None and bool(tf.attribute(site.op, f"{mask}_mask") >> entry & 1)

    masks = (tf.attribute(site.op, name) for name in ("ellipsis_mask", "new_axis_mask"))
    entries = expanded_entries(site.rank(0), len(strides), *masks)
    place = [n for n, entry in enumerate(entries) if not has("new_axis", entry)][axis]
    if (entry := entries[place]) is not None:
        site.require(has("end", entry) and not has("shrink_axis", entry))
        site.require(strides[entry] == 1 and (has("begin", entry) or not site.ints(1)[entry]))
    return Rows(sum(has("new_axis", n) or not has("shrink_axis", n) for n in entries[:place]))


@_rule("tf.GatherV2")
def _gather(site: Site) -> Role:
    along, batch_dims = site.axes(2, site.rank(0))[0], tf.attribute(site.op, "batch_dims")
    if batch_dims:
        site.require(batch_dims > 0 and site.axis(0) == site.axis(1) < batch_dims)
        return site.roles[0]
    if site.roles[1]:
        return Rows(along + site.only(1))
    axis = _unless(site, site.only(0), [along]).axis
    return Rows(axis if axis < along else axis + site.rank(1) - 1)


@_rule("tf.OneHot")
def _one_hot(site: Site) -> Role:
    axis = site.only(0)
    return Rows(axis + (0 <= tf.attribute(site.op, "axis") <= axis))


@_rule("tf.Fill")
def _fill(site: Site) -> Role:
    site.require(not site.roles[1])
    return Rows(site.batch_entry(0))


@_rule("tf.BroadcastTo")
def _broadcast(site: Site) -> Role:
    axis, sizes = site.batch_entry(1), site.ints(1)
    own = axis - len(sizes) + site.rank(0)
    if site.roles[0]:
        site.require(site.axis(0) == own and site.shape(0)[own] == sizes[axis])
    else:
        site.require(own < 0 or site.shape(0)[own] == 1)
    return Rows(axis)


@_rule("tf.Tile")
def _tile(site: Site) -> Role:
    if site.roles[0]:
        axis = site.only(0)
        site.require(site.ints(1)[axis : axis + 1] == [1])
    else:
        axis = site.batch_entry(1)
        site.require(site.shape(0)[axis : axis + 1] == (1,))
    return Rows(axis)


@_rule("tf.ParseExampleV2")
def _parse_examples(site: Site) -> list[Role]:
    """Sparse and ragged features, and those padded to the longest, span the batch."""
    op = site.op
    shapes = [each.shape for each in tf.attribute(op, "dense_shapes")]
    site.require(site.only(0) == 0 and len(shapes) == len(op.results))
    site.require(all(shape is not None and None not in shape for shape in shapes))
    return [Rows(0)] * len(shapes)


@_rule("tf.TensorListReserve")
def _new_list(site: Site) -> Role:
    site.require(not site.roles[1])
    return Rows(site.batch_entry(0)) if site.roles[0] else None


@_rule("tf.TensorListFromTensor")
def _list_from_tensor(site: Site) -> Role:
    return _without(site, site.only(0, but=[1]), [0])


@_rule("tf.TensorListGetItem")
def _get_item(site: Site) -> Role:
    return Rows(site.only(0, but=[2]))


@_rule("tf.TensorListSetItem")
def _set_item(site: Site) -> Role:
    source = site.op.operands[0].op
    # The argument of a loop: `_loop` lets none but a new list gain rows.
    is_new = source is None or source.name == "tf.TensorListReserve"
    site.require(site.roles[0] == site.roles[2] or (site.roles[0] is None and is_new))
    return Rows(site.only(2, but=[0]))


@_rule("tf.TensorListStack")
def _stack_list(site: Site) -> Role:
    return Rows(site.only(0, but=[1]) + 1)
