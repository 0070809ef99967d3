"""Calling code that has 64-bit types from a JAX program that may have them switched off.

JAX transforms and lowers a function after tracing it, and by then `jax.enable_x64` has ended. So
the code stays inside one primitive, whose rules each switch the types on again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.extend.mlir import ir
from jax.extend.mlir.dialects import stablehlo
from jax.interpreters import ad, batching, mlir

from tfbridge.kernels.tracing import kernel_settings

Tree = TypeVar("Tree")
Flat = Callable[..., Sequence[Any]]

_wide_p = Primitive("with_64_bit_types")
_wide_p.multiple_results = True


def call_wide(function: Callable[..., Tree], *arguments: Any) -> Tree:
    """`function` closes over no tracer. Its results take the widths that the caller has."""
    if jax.dtypes.canonicalize_dtype(jnp.int64) == jnp.int64:
        return function(*arguments)

    def narrowed(result: jax.Array) -> jax.Array:
        with jax.enable_x64(False):
            dtype = jax.dtypes.canonicalize_dtype(result.dtype)
        return jax.lax.convert_element_type(result, dtype)

    arrays = map(jnp.asarray, arguments)
    results: Tree = _bind(lambda *given: jax.tree.map(narrowed, function(*given)), *arrays)
    return results


def _bind(function: Callable[..., Any], *arguments: Any) -> Any:
    with kernel_settings():
        code, shapes = jax.make_jaxpr(function, return_shape=True)(*map(_spec, arguments))
    return jax.tree.unflatten(jax.tree.structure(shapes), _wide_p.bind(*arguments, code=code))


def _spec(array: Any) -> Any:
    return jax.ShapeDtypeStruct(array.shape, array.dtype)


def _evaluate(*arguments: Any, code: Any) -> Any:
    with kernel_settings():
        return jaxpr_as_fun(code)(*arguments)


def _lower(context: Any, *arguments: Any, code: Any) -> Any:
    # Under `jax.export`, the values of symbolic sizes have the caller's width.
    wide = ir.RankedTensorType.get([], ir.IntegerType.get_signless(64))
    sizes = [stablehlo.convert(wide, each) for each in context.dim_var_values]
    with kernel_settings():
        context = context.replace(dim_var_values=sizes)
        return mlir.lower_fun(jaxpr_as_fun(code), multiple_results=True)(context, *arguments)


def _mapped(arguments: Sequence[Any], axes: Sequence[int | None], *, code: Any) -> Any:
    results = _bind(jax.vmap(jaxpr_as_fun(code), tuple(axes)), *arguments)
    return results, [0] * len(results)


def _of_some(code: Any, fixed: Sequence[Any], free: Sequence[bool], wanted: Sequence[bool]) -> Flat:
    """The `wanted` results, as a function of the `free` arguments. `fixed` are the others."""

    def function(*given: Any) -> list[Any]:
        sources = iter(fixed), iter(given)
        return _picked(jaxpr_as_fun(code)(*(next(sources[each]) for each in free)), wanted)

    return function


def _picked(items: Sequence[Any], flags: Sequence[bool], value: bool = True) -> list[Any]:
    return [item for item, flag in zip(items, flags, strict=True) if flag == value]


def _derivative(primals: Sequence[Any], tangents: Sequence[Any], *, code: Any) -> Any:
    """The tangents get a call of their own, which is linear in them and so can be transposed."""
    free = [not isinstance(each, ad.Zero) for each in tangents]
    wanted = [bool(jnp.issubdtype(each.dtype, jnp.inexact)) for each in code.out_avals]

    def linear(*arguments: Any) -> Any:
        at, along = arguments[: len(free)], list(arguments[len(free) :])
        function = _of_some(code, _picked(at, free, False), free, wanted)
        return jax.jvp(function, _picked(at, free), along)[1]

    changes = iter(_bind(linear, *primals, *_picked(tangents, free)))
    return _wide_p.bind(*primals, code=code), [
        next(changes) if is_wanted else ad.Zero(aval.to_tangent_aval())
        for is_wanted, aval in zip(wanted, code.out_avals, strict=True)
    ]


def _transposed(cotangents: Sequence[Any], *arguments: Any, code: Any) -> list[Any]:
    free = [ad.is_undefined_primal(each) for each in arguments]
    wanted = [not isinstance(each, ad.Zero) for each in cotangents]
    fixed = _picked(arguments, free, False)

    def pull_back(*given: Any) -> Any:
        function = _of_some(code, given[: len(fixed)], free, wanted)
        specs = map(_spec, _picked(code.in_avals, free))
        return jax.linear_transpose(function, *specs)(list(given[len(fixed) :]))

    pulled = iter(_bind(pull_back, *fixed, *_picked(cotangents, wanted)))
    return [next(pulled) if each else None for each in free]


_wide_p.def_impl(_evaluate)
_wide_p.def_abstract_eval(lambda *_, code: code.out_avals)
mlir.register_lowering(_wide_p, _lower)
batching.primitive_batchers[_wide_p] = _mapped
ad.primitive_jvps[_wide_p] = _derivative
ad.primitive_transposes[_wide_p] = _transposed
