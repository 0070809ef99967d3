"""Moving blocks between space, batch and depth."""

import math

import numpy as np

from tfbridge.dialects.tf.calling import Const
from tfbridge.kernels.common.arrays import margins
from tfbridge.kernels.common.expectations import (
    Tensor,
    expect,
    expect_least_rank,
    expect_rank,
    shown,
)
from tfbridge.kernels.common.operands import on_numbers, sizes
from tfbridge.kernels.common.registry import common_kernel, namespace


def _block_sizes(x: Tensor, block_shape: Const) -> tuple[int, ...]:
    expect_rank(block_shape, 1, "block_shape")
    blocks = sizes(block_shape, "block_shape")
    expect(0 not in blocks, f"has an empty block_shape, {shown(blocks)}")
    expect_least_rank(x, 1 + len(blocks), "an input")
    return blocks


def _quotient(size: int, block: int) -> int:
    expect(size % block == 0, f"cannot divide a size of {size} into blocks of {block}")
    return size // block


@common_kernel("SpaceToBatchND", when=on_numbers)
def space_to_batch_nd(x: Tensor, block_shape: Const, paddings: Const) -> Tensor:
    blocks = _block_sizes(x, block_shape)
    rank, batch, rest = len(blocks), x.shape[0], x.shape[1 + len(blocks) :]
    x = namespace(x).pad(x, [(0, 0), *margins(paddings, rank), *[(0, 0)] * len(rest)])
    space = [_quotient(size, block) for size, block in zip(x.shape[1:], blocks, strict=False)]
    x = x.reshape(batch, *(n for pair in zip(space, blocks, strict=True) for n in pair), *rest)
    x = namespace(x).moveaxis(x, range(2, 2 * rank + 1, 2), range(rank))
    return x.reshape(batch * math.prod(blocks), *space, *rest)


@common_kernel("BatchToSpaceND")
def batch_to_space_nd(x: Tensor, block_shape: Const, crops: Const) -> Tensor:
    blocks = _block_sizes(x, block_shape)
    rank, batch = len(blocks), _quotient(x.shape[0], math.prod(blocks))
    space = [size * block for size, block in zip(x.shape[1:], blocks, strict=False)]
    rest = x.shape[1 + rank :]
    x = x.reshape(*blocks, batch, *x.shape[1:])
    x = namespace(x).moveaxis(x, range(rank), range(2, 2 * rank + 1, 2))
    x = x.reshape(batch, *space, *rest)
    for axis, (before, after) in enumerate(margins(crops, rank, "crops"), 1):
        size = x.shape[axis]
        expect(before + after <= size, f"cannot crop {before} and {after} from a size of {size}")
        x = x[(slice(None),) * axis + (slice(before, size - after),)]
    return x


@common_kernel("SpaceToBatch", when=on_numbers)
def space_to_batch(x: Tensor, paddings: Const, *, block_size: int) -> Tensor:
    expect_rank(x, 4, "an input")
    return space_to_batch_nd(x, np.full(2, block_size), paddings)


@common_kernel("BatchToSpace")
def batch_to_space(x: Tensor, crops: Const, *, block_size: int) -> Tensor:
    expect_rank(x, 4, "an input")
    return batch_to_space_nd(x, np.full(2, block_size), crops)


def _merge_depth(x: Tensor) -> Tensor:
    return x.reshape(*x.shape[:3], math.prod(x.shape[3:]))


def _to_nhwc(x: Tensor, data_format: str) -> Tensor:
    expect_rank(x, 5 if data_format == "NCHW_VECT_C" else 4, "an input")
    if data_format == "NHWC":
        return x
    return _merge_depth(namespace(x).moveaxis(x, 1, 3))


def _from_nhwc(x: Tensor, data_format: str) -> Tensor:
    if data_format == "NCHW_VECT_C":
        x = x.reshape(*x.shape[:3], _quotient(x.shape[3], 4), 4)
    return x if data_format == "NHWC" else namespace(x).moveaxis(x, 3, 1)


@common_kernel("SpaceToDepth")
def space_to_depth(x: Tensor, *, block_size: int, data_format: str) -> Tensor:
    x = _to_nhwc(x, data_format)
    batch, *space, depth = x.shape
    height, width = (_quotient(size, block_size) for size in space)
    x = x.reshape(batch, height, block_size, width, block_size, depth).swapaxes(2, 3)
    return _from_nhwc(_merge_depth(x), data_format)


@common_kernel("DepthToSpace")
def depth_to_space(x: Tensor, *, block_size: int, data_format: str) -> Tensor:
    x = _to_nhwc(x, data_format)
    (batch, height, width), depth = x.shape[:3], _quotient(x.shape[3], block_size**2)
    x = x.reshape(batch, height, width, block_size, block_size, depth).swapaxes(2, 3)
    x = x.reshape(batch, height * block_size, width * block_size, depth)
    return _from_nhwc(x, data_format)
