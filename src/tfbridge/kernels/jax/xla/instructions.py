"""The ops that stand for one XLA instruction each. XLA's meaning is theirs: it clamps indices."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import DTypeLike

from tfbridge.dialects.tf import Const, Invalid
from tfbridge.kernels.common.expectations import expect_least_rank, expect_rank, expect_shape
from tfbridge.kernels.common.operands import DType, axis_in, integer, sizes, sizes_in
from tfbridge.kernels.common.sampling import AUTO_SELECT, PHILOX, THREEFRY
from tfbridge.kernels.jax.matrices.products import einsum
from tfbridge.kernels.jax.operands import Pair
from tfbridge.kernels.jax.random.philox import JaxPhilox
from tfbridge.kernels.jax.xla.dimensions import (
    convolution_dimensions,
    decoded,
    index_vectors_last,
    precisions,
)
from tfbridge.kernels.jax_registry import check, kernel


@kernel("XlaBroadcastHelper")
def align_ranks(lhs: jax.Array, rhs: jax.Array, axes: Const) -> Pair:
    """`axes` place the dimensions of the operand of lower rank; the others become 1."""
    small, large = sorted((lhs.ndim, rhs.ndim))
    if axes.size == 0 and small in (0, large):
        return lhs, rhs
    places = sizes_in(axes, small, "broadcast_dims")
    if len(set(places)) != small or max(places) >= large:
        raise Invalid(f"needs distinct broadcast_dims below {large}, not {list(places)}")

    def aligned(x: jax.Array) -> jax.Array:
        size_at = dict(zip(places, x.shape, strict=True))
        return x.reshape([size_at.get(axis, 1) for axis in range(large)])

    return (aligned(lhs), rhs) if lhs.ndim < rhs.ndim else (lhs, aligned(rhs))


def _factors(lhs: jax.Array, rhs: jax.Array, result: DTypeLike | None) -> tuple[Pair, DTypeLike]:
    """Both in a type that holds them and the result; and the result's type."""
    result = lhs.dtype if result is None else result
    common = jnp.result_type(lhs, rhs, result)
    return (lhs.astype(common), rhs.astype(common)), result


@kernel("XlaConv", "XlaConvV2")
def convolution(
    lhs: jax.Array,
    rhs: jax.Array,
    strides: Const,
    padding: Const,
    lhs_dilation: Const,
    rhs_dilation: Const,
    feature_group_count: Const,
    *,
    dimension_numbers: str,
    precision_config: str,
    preferred_element_type: DTypeLike | None = None,
    batch_group_count: int = 1,
) -> jax.Array:
    factors, dtype = _factors(lhs, rhs, preferred_element_type)
    return lax.conv_general_dilated(
        *factors,
        strides.tolist(),
        [(low, high) for low, high in padding.tolist()],
        lhs_dilation.tolist() or None,
        rhs_dilation.tolist() or None,
        convolution_dimensions(decoded("ConvolutionDimensionNumbers", dimension_numbers)),
        integer(feature_group_count, "feature_group_count"),
        batch_group_count,
        precisions(precision_config),
    ).astype(dtype)


@kernel("XlaDot", "XlaDotV2")
def dot(
    lhs: jax.Array,
    rhs: jax.Array,
    *,
    dimension_numbers: str,
    precision_config: str,
    preferred_element_type: DTypeLike | None = None,
) -> jax.Array:
    numbers = decoded("DotDimensionNumbers", dimension_numbers)
    contracting = [*numbers.lhs_contracting_dimensions], [*numbers.rhs_contracting_dimensions]
    batch = [*numbers.lhs_batch_dimensions], [*numbers.rhs_batch_dimensions]
    factors, dtype = _factors(lhs, rhs, preferred_element_type)
    precision = precisions(precision_config)
    return lax.dot_general(*factors, (contracting, batch), precision=precision).astype(dtype)


@kernel("XlaEinsum")
def xla_einsum(a: jax.Array, b: jax.Array, *, equation: str) -> jax.Array:
    return einsum([a, b], equation=equation)


def _starts(x: jax.Array, indices: jax.Array) -> list[jax.Array]:
    """JAX would count a negative one from the end."""
    expect_shape(indices, (x.ndim,), "start indices")
    return list(jnp.maximum(indices, 0))


@kernel("XlaDynamicSlice")
def dynamic_slice(x: jax.Array, indices: jax.Array, size: Const) -> jax.Array:
    return lax.dynamic_slice(x, _starts(x, indices), sizes_in(size, x.ndim, "size_indices"))


@kernel("XlaDynamicUpdateSlice")
def dynamic_update_slice(x: jax.Array, update: jax.Array, indices: jax.Array) -> jax.Array:
    return lax.dynamic_update_slice(x, update, _starts(x, indices))


@kernel("XlaGather")
def gather(
    x: jax.Array,
    indices: jax.Array,
    slice_sizes: Const,
    *,
    dimension_numbers: str,
    indices_are_sorted: bool,
) -> jax.Array:
    numbers = decoded("GatherDimensionNumbers", dimension_numbers)
    indices, batching = index_vectors_last(
        indices, numbers.index_vector_dim, numbers.start_indices_batching_dims
    )
    dimensions = lax.GatherDimensionNumbers(
        tuple(numbers.offset_dims),
        tuple(numbers.collapsed_slice_dims),
        tuple(numbers.start_index_map),
        tuple(numbers.operand_batching_dims),
        batching,
    )
    size = sizes_in(slice_sizes, x.ndim, "slice_sizes")
    return lax.gather(
        x, indices, dimensions, size, indices_are_sorted=indices_are_sorted, mode="clip"
    )


@kernel("XlaPad")
def pad(x: jax.Array, value: jax.Array, low: Const, high: Const, interior: Const) -> jax.Array:
    expect_rank(value, 0, "a padding value")
    for edge in (low, high):
        expect_shape(edge, (x.ndim,), "paddings")
    gaps = sizes_in(interior, x.ndim, "padding_interior")
    return lax.pad(x, value, list(zip(low.tolist(), high.tolist(), gaps, strict=True)))


@kernel("XlaReducePrecision")
def reduce_precision(x: jax.Array, *, exponent_bits: int, mantissa_bits: int) -> jax.Array:
    if exponent_bits < 1 or mantissa_bits < 0:
        raise Invalid(f"cannot keep {exponent_bits} exponent and {mantissa_bits} mantissa bits")
    kept = jnp.finfo(x.dtype)
    return lax.reduce_precision(x, min(exponent_bits, kept.nexp), min(mantissa_bits, kept.nmant))


@kernel("XlaOptimizationBarrier")
def optimization_barrier(inputs: Sequence[jax.Array]) -> list[jax.Array]:
    return list(lax.optimization_barrier(inputs))


@kernel("XlaSetBound")
def set_bound(x: jax.Array, bound: jax.Array) -> jax.Array:
    expect_rank(x, 0, "an input")
    expect_rank(bound, 0, "a bound")
    check(x <= bound, "got {}, which is above its bound", x)
    return x


@kernel("XlaSetDynamicDimensionSize")
def set_dimension_size(x: jax.Array, axis: Const, size: Const) -> jax.Array:
    """Programs are specialised on the size, so this is a slice."""
    along, kept = axis_in(axis, x.ndim), integer(size, "the size")
    if not 0 <= kept <= x.shape[along]:
        raise Invalid(f"cannot set a dimension of {x.shape[along]} to {kept}")
    return lax.slice_in_dim(x, 0, kept, axis=along)


@kernel("XlaRngBitGenerator")
def random_bits(algorithm: Const, state: jax.Array, shape: Const, *, dtype: DType) -> Pair:
    """The state is a key and a counter. Philox's counter may have a second word."""
    chosen = integer(algorithm, "the algorithm")
    if chosen not in (PHILOX, THREEFRY, AUTO_SELECT):
        raise Invalid(f"does not know the algorithm {chosen}")
    unsigned = np.dtype(f"uint{8 * dtype.itemsize}")
    if chosen != THREEFRY and state.shape == (3,):
        # JAX has no way to give XLA a state of this length.
        key, low, high = state
        bits = JaxPhilox(key, low, high).bits(sizes(shape), unsigned).astype(unsigned)
        advanced = low + -(-bits.size * max(dtype.itemsize, 4) // 16)
        state = jnp.stack([key, advanced, high + (advanced < low)])
    else:
        expect_shape(state, (2,), "a state")
        algorithms = lax.RandomAlgorithm
        generator = algorithms.RNG_THREE_FRY if chosen == THREEFRY else algorithms.RNG_PHILOX
        state, bits = lax.rng_bit_generator(state, sizes(shape), unsigned, generator)
    return state, lax.bitcast_convert_type(bits, dtype)


def _grid(x: jax.Array, counts: Sequence[int], paddings: Sequence[int]) -> Sequence[int]:
    """Checks the number of tiles and the padding along each axis, and gives the latter."""
    paddings = paddings or (0,) * x.ndim
    if not x.ndim == len(counts) == len(paddings):
        raise Invalid(f"needs a count of tiles and a padding for each of {x.ndim} dimensions")
    if any(count < 1 for count in counts) or any(each < 0 for each in paddings):
        raise Invalid("needs positive counts of tiles, and paddings that are not negative")
    return paddings


@kernel("XlaSplitND")
def split_tiles(
    x: jax.Array, *, num_splits: Sequence[int], paddings: Sequence[int]
) -> list[jax.Array]:
    """Pads at the end of each axis. The tiles come in row-major order."""
    ends = _grid(x, num_splits, paddings)
    tiles = [lax.pad(x, jnp.zeros((), x.dtype), [(0, end, 0) for end in ends])]
    for axis, count in enumerate(num_splits):
        if (size := x.shape[axis] + ends[axis]) % count:
            raise Invalid(f"cannot split a dimension of {size} into {count} equal parts")
        tiles = [part for tile in tiles for part in jnp.split(tile, count, axis)]
    return tiles


@kernel("XlaConcatND")
def join_tiles(
    tiles: Sequence[jax.Array], *, num_concats: Sequence[int], paddings: Sequence[int]
) -> jax.Array:
    ends = _grid(tiles[0], num_concats, paddings)
    if len(tiles) != np.prod(num_concats):
        raise Invalid(f"cannot lay {len(tiles)} tiles out as {list(num_concats)}")
    for tile in tiles:
        expect_shape(tile, tiles[0].shape, "tiles")
    for axis, count in reversed(list(enumerate(num_concats))):
        tiles = [jnp.concatenate(tiles[n : n + count], axis) for n in range(0, len(tiles), count)]
    (whole,) = tiles
    if any(end > size for end, size in zip(ends, whole.shape, strict=True)):
        raise Invalid(f"cannot take the paddings {list(ends)} off the shape {list(whole.shape)}")
    return lax.pad(whole, jnp.zeros((), whole.dtype), [(0, -end, 0) for end in ends])


@kernel("XlaDequantize")
def dequantize_packed(
    x: jax.Array, *, min_range: float, max_range: float, mode: str, transpose_output: bool
) -> jax.Array:
    """Each word holds four bytes, the most significant first."""
    if mode != "MIN_COMBINED":
        raise Invalid(f"does not support the mode {mode!r}")
    expect_least_rank(x, 1, "an input")
    levels = (x[..., None] >> jnp.array([24, 16, 8, 0], x.dtype)) & 0xFF
    levels = lax.collapse(levels, x.ndim - 1).astype(jnp.bfloat16)
    y = levels * ((max_range - min_range) / 255) + min_range
    return y.T if transpose_output else y
