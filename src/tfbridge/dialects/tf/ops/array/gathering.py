"""Ops that pick elements by index."""

from tfbridge.dialects.tf.arguments import attribute
from tfbridge.dialects.tf.building import constant
from tfbridge.dialects.tf.calling import Invalid
from tfbridge.dialects.tf.dimensions import (
    CONSTANTS,
    after,
    axis_in,
    carrying,
    check_least_rank,
    check_rank,
    checks,
    joined,
    known_int,
    merged,
    unknown_sizes,
)
from tfbridge.dialects.tf.inference import Inferred, Known, shape_rule
from tfbridge.dialects.tf.replacing import in_place_of
from tfbridge.ir import Operation, Rewrite, Rewriter, Shape, canonicalizer


def _batch_rank(batch_dims: int, indices_rank: int) -> int:
    if abs(batch_dims) > indices_rank:
        raise Invalid(f"has batch_dims {batch_dims} for indices of rank {indices_rank}")
    return batch_dims + indices_rank if batch_dims < 0 else batch_dims


def _gather_axis(axis: int, params_rank: int | None, batch_rank: int) -> int:
    position = axis if params_rank is None else axis_in(axis, params_rank)
    if 0 <= position < batch_rank:
        raise Invalid(f"gathers along axis {axis}, which is one of its {batch_rank} batch_dims")
    return position


def gathered(params: Shape, indices: Shape, axis: int | None, batch_dims: int) -> Shape:
    check_least_rank(params, "params", 1)
    if params is None or indices is None:
        return None
    batch_rank = _batch_rank(batch_dims, len(indices))
    if axis is None:
        return unknown_sizes(len(params) + len(indices) - 1 - batch_rank)
    axis = _gather_axis(axis, len(params), batch_rank)
    batch = merged(indices[:batch_rank], params[:batch_rank], "a batch of indices")
    return joined(batch, params[batch_rank:axis], indices[batch_rank:], params[axis + 1 :])


@checks("tf.GatherV2")
def _check_gather(op: Operation) -> None:
    params, indices, axis_operand = op.operands
    batch_rank = attribute(op, "batch_dims")
    if indices.type.rank is not None:
        batch_rank = _batch_rank(batch_rank, indices.type.rank)
    check_rank(axis_operand.type.shape, "an axis", 0, 1)
    axis = known_int(CONSTANTS, axis_operand)
    if axis is not None:
        _gather_axis(axis, params.type.rank, batch_rank)


@shape_rule("tf.Gather", "tf.GatherV2")
def _gather_rule(op: Operation, known: Known) -> Inferred:
    params, indices, *rest = op.operands
    axis, batch_dims = (known_int(known, rest[0]), attribute(op, "batch_dims")) if rest else (0, 0)
    return carrying(params, gathered(params.type.shape, indices.type.shape, axis, batch_dims))


@canonicalizer("tf.Gather")
def _gather_to_v2(op: Operation, b: Rewriter) -> Rewrite:
    return in_place_of(op, b, "tf.GatherV2", [*op.operands, constant(b, 0)], batch_dims=0)


def index_depth(tensor: Shape, indices: Shape) -> int | None:
    """How many dimensions of `tensor` each row of `indices` fixes."""
    check_least_rank(indices, "indices", 1)
    depth = indices[-1] if indices else None
    if depth is not None and tensor is not None and depth > len(tensor):
        raise Invalid(f"has indices into {depth} dimensions of a tensor of rank {len(tensor)}")
    return depth


def gathered_nd(params: Shape, indices: Shape) -> Shape:
    return joined(indices and indices[:-1], after(params, index_depth(params, indices)))


@shape_rule("tf.GatherNd")
def _gather_nd_rule(op: Operation, known: Known) -> Inferred:
    params, indices = op.operands
    return carrying(params, gathered_nd(params.type.shape, indices.type.shape))
