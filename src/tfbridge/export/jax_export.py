"""Exporting through `jax.export`, which traces the kernels with symbols for the open sizes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from tfbridge.errors import Unsupported
from tfbridge.export.open_sizes import Inputs, Sized, bounds_of, factored, limits
from tfbridge.ir import Operation, Type
from tfbridge.kernels import tracing

Spec = jax.ShapeDtypeStruct

_PLATFORMS = ("cpu", "cuda", "rocm", "tpu")


def spec_of(type: Type) -> Spec:
    return Spec(type.dims, type.dtype)


def input_specs(inputs: Inputs) -> dict[str, Spec]:
    scope = jax.export.SymbolicScope(list(map(str, bounds_of(inputs))))
    return {
        name: Spec(
            jax.export.symbolic_shape(",".join(map(str, each.sizes)), scope=scope), each.type.dtype
        )
        for name, each in inputs.items()
        if isinstance(each, Sized)
    }


def within_bounds(inputs: Inputs, arguments: Sequence[Any]) -> jax.Array | None:
    """Whether the sizes keep their bounds, which the trace takes for granted. None without any."""
    sizes = (n for each in arguments for n in jnp.shape(each) if jax.export.is_symbolic_dim(n))
    tests = []
    for size in dict.fromkeys(sizes):
        factor, symbol = factored(str(size))
        low, high = limits(symbol, bounds_of(inputs))
        tests += [jnp.asarray(size) >= factor * low] if low > 1 else []
        tests += [] if high is None else [jnp.asarray(size) <= factor * high]
    return functools.reduce(jnp.logical_and, tests) if tests else None


@contextlib.contextmanager
def _export_faults() -> Iterator[None]:
    try:
        yield
    except (ValueError, NotImplementedError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise Unsupported(
            f"JAX cannot export the program: {reason}; fix its sizes with --shape"
        ) from None


def serialized(
    function: Callable[..., Any], positional: Sequence[Any], named: Mapping[str, Spec]
) -> bytes:
    """For `jax.export.deserialize`, on any platform."""
    with _export_faults():
        return bytes(tracing.exported(function, _PLATFORMS, positional, named).serialize())


def polymorphic_module(function: Callable[..., Any], specs: Sequence[Spec]) -> Operation:
    """A module of one function, without JAX's checks that the arguments' sizes agree."""
    with _export_faults():
        return tracing.polymorphic_module(function, specs)
