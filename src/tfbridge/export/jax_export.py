"""Exporting through `jax.export`, which traces the kernels with symbols for the open sizes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
from jax.extend.mlir import ir as mlir_ir

from tfbridge.dialects import func
from tfbridge.errors import Unsupported
from tfbridge.export.open_sizes import Inputs, Sized
from tfbridge.formats.real_mlir import flattened_main, from_real, real_context
from tfbridge.ir import Operation, Type, erase_dead_ops
from tfbridge.kernels.tracing import PORTABLE_PLATFORM, kernel_settings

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


def _exported(
    function: Callable[..., Any],
    platforms: Sequence[str],
    positional: Sequence[Any],
    named: Mapping[str, Spec],
) -> jax.export.Exported:
    staged = jax.jit(function, keep_unused=True)
    try:
        with kernel_settings():
            return jax.export.export(staged, platforms=platforms)(*positional, **named)
    except (ValueError, NotImplementedError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise Unsupported(
            f"JAX cannot export the program: {reason}; fix its sizes with --shape"
        ) from None


def serialized(
    function: Callable[..., Any], positional: Sequence[Any], named: Mapping[str, Spec]
) -> bytes:
    """For `jax.export.deserialize`, on any platform."""
    return bytes(_exported(function, _PLATFORMS, positional, named).serialize())


def polymorphic_module(function: Callable[..., Any], specs: Sequence[Spec]) -> Operation:
    """A module of one function, without JAX's checks that the arguments' sizes agree."""
    exported = _exported(function, [PORTABLE_PLATFORM], specs, {})
    with real_context():
        module = from_real(mlir_ir.Module.parse(exported.mlir_module()))
    main = flattened_main(module).parent_op
    assert main is not None
    for other in func.functions(module):
        if other is not main:
            other.erase()
    for call in main.walk("stablehlo.custom_call"):
        if call.attributes["call_target_name"] == "shape_assertion":
            call.erase()
    erase_dead_ops(main)
    module.attributes.clear()
    return module
