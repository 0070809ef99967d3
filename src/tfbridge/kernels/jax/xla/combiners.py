"""XLA's instructions that apply a function of scalars: reductions, scatters and sorts."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tfbridge.dialects.tf import Const, Invalid
from tfbridge.kernels.common.expectations import expect_least_rank, expect_one_shape, expect_shape
from tfbridge.kernels.common.operands import axis_in, distinct_axes, sizes_in
from tfbridge.kernels.jax.xla.dimensions import decoded, index_vectors_last
from tfbridge.kernels.jax_registry import kernel

Function = Callable[..., list[jax.Array]]
Arrays = Sequence[jax.Array]


@kernel("XlaVariadicReduce", "XlaVariadicReduceV2")
def variadic_reduce(
    inputs: Arrays, initial: Arrays, *, dimensions_to_reduce: Sequence[int], reducer: Function
) -> Arrays:
    expect_one_shape(inputs)
    axes = distinct_axes(np.array(dimensions_to_reduce, int), inputs[0].ndim)
    return list(lax.reduce(list(inputs), list(initial), lambda a, b: reducer(*a, *b), axes))


@kernel("XlaReduce")
def reduce(
    x: jax.Array, initial: jax.Array, *, dimensions_to_reduce: Sequence[int], reducer: Function
) -> Arrays:
    axes = dimensions_to_reduce
    return variadic_reduce([x], [initial], dimensions_to_reduce=axes, reducer=reducer)


def _edges(padding: Const, rank: int) -> tuple[tuple[int, int], ...]:
    expect_shape(padding, (rank, 2), "padding")
    return tuple((low, high) for low, high in padding.tolist())


@kernel("XlaReduceWindow")
def reduce_window(
    x: jax.Array,
    initial: jax.Array,
    window: Const,
    strides: Const,
    base_dilations: Const,
    window_dilations: Const,
    padding: Const,
    *,
    computation: Function,
) -> jax.Array:
    taps, steps, *dilations = (
        sizes_in(each, x.ndim, "the window's sizes, strides and dilations", least=1)
        for each in (window, strides, base_dilations, window_dilations)
    )
    edges = _edges(padding, x.ndim)
    return jnp.asarray(
        lax.reduce_window(
            x, initial, lambda a, b: computation(a, b)[0], taps, steps, edges, *dilations
        )
    )


def _as_parameters(name: str, function: Function, x: jax.Array) -> dict[str, Any]:
    """How a JAX primitive takes a function of two elements. `lax` offers only fixed ones."""
    element = jax.ShapeDtypeStruct((), x.dtype)
    traced = jax.make_jaxpr(function)(element, element)
    return {f"{name}_jaxpr": traced.jaxpr, f"{name}_consts": tuple(traced.consts)}


@kernel("XlaScatter")
def scatter(
    x: jax.Array,
    indices: jax.Array,
    updates: jax.Array,
    *,
    update_computation: Function,
    dimension_numbers: str,
    indices_are_sorted: bool,
) -> jax.Array:
    """An update that falls outside is dropped."""
    numbers = decoded("ScatterDimensionNumbers", dimension_numbers)
    indices, batching = index_vectors_last(
        indices, numbers.index_vector_dim, numbers.scatter_indices_batching_dims
    )
    dimensions = lax.ScatterDimensionNumbers(
        tuple(numbers.update_window_dims),
        tuple(numbers.inserted_window_dims),
        tuple(numbers.scatter_dims_to_operand_dims),
        tuple(numbers.input_batching_dims),
        batching,
    )
    plain = partial(
        lax.scatter,
        dimension_numbers=dimensions,
        indices_are_sorted=indices_are_sorted,
        mode=lax.GatherScatterMode.FILL_OR_DROP,
    )
    # JAX has no scatter that takes a function, and its primitive's parameters vary by release.
    equations = jax.make_jaxpr(plain)(x, indices, updates).eqns
    parameters = next(each.params for each in equations if each.primitive is lax.scatter_p)
    parameters = parameters | _as_parameters("update", update_computation, x)
    scattered: jax.Array = lax.scatter_p.bind(x, indices, updates, **parameters)
    return scattered


@kernel("XlaSelectAndScatter")
def select_and_scatter(
    x: jax.Array,
    window: Const,
    strides: Const,
    padding: Const,
    source: jax.Array,
    initial: jax.Array,
    *,
    select: Function,
    scatter: Function,
) -> jax.Array:
    taps, steps = (sizes_in(each, x.ndim, "the window", least=1) for each in (window, strides))
    edges = _edges(padding, x.ndim)
    expect_shape(source, lax.reduce_window_shape_tuple(x.shape, taps, steps, edges), "a source")
    expect_shape(initial, (), "an initial value")
    scattered: jax.Array = lax.select_and_scatter_p.bind(
        *(x, source, initial),
        **_as_parameters("select", select, x),
        **_as_parameters("scatter", scatter, x),
        window_dimensions=taps,
        window_strides=steps,
        padding=edges,
    )
    return scattered


@kernel("XlaSort", "XlaKeyValueSort")
def sort(keys: jax.Array, *values: jax.Array) -> Arrays:
    """Along the last axis."""
    expect_least_rank(keys, 1, "keys")
    expect_one_shape([keys, *values])
    return lax.sort((keys, *values), is_stable=True)


@kernel("XlaVariadicSort", ignores=["is_stable"])
def variadic_sort(inputs: Arrays, dimension: Const, *, comparator: Function) -> Arrays:
    """A bitonic network, since JAX's sort takes no comparator. It is always stable."""
    expect_one_shape(inputs)
    if not inputs:
        raise Invalid("needs something to sort")
    axis = axis_in(dimension, inputs[0].ndim)
    rows = [jnp.moveaxis(each, axis, -1) for each in inputs]
    if (length := rows[0].shape[-1]) < 2:
        return inputs
    places = jnp.arange(length)

    def goes_before(a: Arrays, b: Arrays) -> jax.Array:
        interleaved = [each for pair in zip(a[:-1], b[:-1], strict=True) for each in pair]
        return jnp.asarray(jnp.vectorize(lambda *each: comparator(*each)[0])(*interleaved))

    def exchange(own: list[jax.Array], mask: jax.Array) -> tuple[list[jax.Array], None]:
        partners = jnp.where(places ^ mask < length, places ^ mask, places)
        other = [each[..., partners] for each in own]
        before = goes_before(own, other)
        before = jnp.where(before == goes_before(other, own), own[-1] < other[-1], before)
        stays = before == (places < partners)
        return [jnp.where(stays, *pair) for pair in zip(own, other, strict=True)], None

    masks = [
        mask
        for level in range((length - 1).bit_length())
        for mask in ((2 << level) - 1, *(1 << bit for bit in reversed(range(level))))
    ]
    ordered, _ = lax.scan(
        exchange, [*rows, jnp.broadcast_to(places, rows[0].shape)], jnp.array(masks)
    )
    return [jnp.moveaxis(each, -1, axis) for each in ordered[:-1]]
