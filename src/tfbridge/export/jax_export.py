"""Exporting through `jax.export`, which traces the kernels with symbols for the open sizes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import jax

from tfbridge.errors import Unsupported
from tfbridge.export.open_sizes import Inputs, Sized
from tfbridge.ir import Operation, Type
from tfbridge.kernels import tracing

Spec = jax.ShapeDtypeStruct

_PLATFORMS = ("cpu", "cuda", "rocm", "tpu")


def spec_of(type: Type) -> Spec:
    return Spec(type.dims, type.dtype)


def input_specs(inputs: Inputs) -> dict[str, Spec]:
    scope = jax.export.SymbolicScope()
    return {
        name: Spec(jax.export.symbolic_shape(each.text, scope=scope), each.type.dtype)
        for name, each in inputs.items()
        if isinstance(each, Sized)
    }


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
