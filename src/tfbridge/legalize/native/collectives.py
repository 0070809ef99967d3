"""Ops among replicas. They lower in terms of replicas; `tfbridge-assign-devices` does the rest."""

from collections.abc import Sequence

import numpy as np

from tfbridge.dialects.stablehlo.builder import HloBuilder
from tfbridge.dialects.tf.calling import Const, Invalid
from tfbridge.ir import Array, DenseElements, Shape, TensorType, Value, i32, ui32
from tfbridge.kernels.common.operands import axis_in
from tfbridge.legalize.native import lowering
from tfbridge.legalize.native.operands import widened

GROUPS, PAIRS = "replica_groups", "source_target_pairs"
ALL_REPLICAS = np.zeros((0, 0), np.int64)

_COMBINERS = {"Add": "add", "Mean": "add", "Mul": "multiply", "Min": "minimum", "Max": "maximum"}


def _matrix(members: Array) -> DenseElements:
    if members.ndim != 2:
        raise Invalid(f"needs a matrix of replica numbers, not the shape {list(members.shape)}")
    return DenseElements(members.astype(np.int64))


def _combining(
    b: HloBuilder, name: str, x: Value, shape: Shape, how: str, groups: Array, **more: int
) -> Value:
    body = b.region([x.type.with_shape(())] * 2, lambda inner, p, q: inner.binary(how, p, q))
    attributes = {GROUPS: _matrix(groups), **more}
    return b.create(f"stablehlo.{name}", [x], [x.type.with_shape(shape)], attributes, [body]).result


def all_reduce(b: HloBuilder, x: Value, how: str, groups: Array = ALL_REPLICAS) -> Value:
    return _combining(b, "all_reduce", x, x.type.shape, how, groups)


def _finished(b: HloBuilder, total: Value, like: Value, reduce_op: str, groups: Array) -> Value:
    if reduce_op == "Mean":
        element = total.type.element
        size = b.scalar(groups.shape[1] or 1, element)
        total = b.divide(total, size if groups.size else all_reduce(b, size, "add"))
    return b.convert(total, like.type.element)


@lowering("CrossReplicaSum", any_shape=True)
# The cores of a replica hold one value between them, whatever the mode.
@lowering("XlaAllReduce", ignores=["mode"], any_shape=True)
def reduce_across(b: HloBuilder, x: Value, groups: Const, *, reduce_op: str = "Add") -> Value:
    total = all_reduce(b, widened(b, x), _COMBINERS[reduce_op], groups)
    return _finished(b, total, x, reduce_op, groups)


def _cut(x: Value, axis: int, count: int) -> list[int]:
    shape = list(x.type.dims)
    if count < 1 or shape[axis] % count:
        raise Invalid(f"cannot cut a dimension of {shape[axis]} into {count} equal parts")
    shape[axis] //= count
    return shape


@lowering("XlaReduceScatter")
def reduce_scatter(b: HloBuilder, x: Value, groups: Const, axis: Const, *, reduce_op: str) -> Value:
    at = axis_in(axis, len(x.type.dims))
    shape, how = tuple(_cut(x, at, _matrix(groups).array.shape[1])), _COMBINERS[reduce_op]
    part = _combining(b, "reduce_scatter", widened(b, x), shape, how, groups, scatter_dimension=at)
    return _finished(b, part, x, reduce_op, groups)


@lowering("AllToAll")
def all_to_all(
    b: HloBuilder,
    x: Value,
    groups: Const,
    *,
    concat_dimension: int,
    split_dimension: int,
    split_count: int,
) -> Value:
    cut, grown = (axis_in(each, len(x.type.dims)) for each in (split_dimension, concat_dimension))
    shape = _cut(x, cut, split_count)
    shape[grown] *= split_count
    return b.hlo(
        "all_to_all",
        [x],
        x.type.with_shape(shape),
        replica_groups=_matrix(groups),
        split_dimension=cut,
        concat_dimension=grown,
        split_count=int(split_count),
    )


@lowering("CollectivePermute", any_shape=True)
def collective_permute(b: HloBuilder, x: Value, pairs: Const) -> Value:
    """A replica to which nobody sends gets zeros."""
    if pairs.shape[1:] != (2,) or any(len(set(side)) < len(pairs) for side in pairs.T):
        raise Invalid("needs pairs of a source and a target, none of which comes twice")
    return b.hlo("collective_permute", [x], x.type, source_target_pairs=_matrix(pairs))


@lowering("XlaReplicaId")
def replica_id(b: HloBuilder) -> Value:
    return b.convert(b.hlo("replica_id", (), TensorType((), ui32)), i32)


@lowering("TPUReplicatedInput", ignores=["is_mirrored_variable", "index", "is_packed"])
def select_by_replica(b: HloBuilder, values: Sequence[Value]) -> Value:
    if any(each.type is not values[0].type for each in values):
        raise Invalid("needs inputs of one shape for all replicas")
    branches = [b.region((), lambda _, value=value: value) for value in values]
    return b.create("stablehlo.case", [replica_id(b)], [values[0].type], regions=branches).result


@lowering("TPUReplicatedOutput")
def all_gather(b: HloBuilder, x: Value, *, num_replicas: int) -> list[Value]:
    shape = x.type.dims
    stacked = b.hlo(
        "all_gather",
        [b.reshape(x, (1, *shape))],
        x.type.with_shape((num_replicas, *shape)),
        replica_groups=_matrix(ALL_REPLICAS),
        all_gather_dim=0,
    )
    rows = (b.slice_along(stacked, 0, range(n, n + 1)) for n in range(num_replicas))
    return [b.reshape(row, shape) for row in rows]
