"""Ops that hand their operands on."""

from collections.abc import Sequence

import jax
from jax import lax

from tfbridge.dialects.tf.dimensions import spell
from tfbridge.ir import Dim
from tfbridge.kernels.common.expectations import expect, shown
from tfbridge.kernels.jax_registry import kernel


@kernel(
    "Identity", "Snapshot", "DeepCopy", "GuaranteeConst", "DebugGradientIdentity", "_EagerConst"
)
@kernel("PlaceholderWithDefault", ignores=["shape"])
@kernel("PreventGradient", ignores=["message"])
def identity(x: jax.Array) -> jax.Array:
    return x


@kernel("IdentityN", "_ArrayToList", "_ListToArray")
def identity_n(values: Sequence[jax.Array]) -> list[jax.Array]:
    return list(values)


@kernel("StopGradient")
def stop_gradient(x: jax.Array) -> jax.Array:
    return lax.stop_gradient(x)


@kernel("EnsureShape")
def ensure_shape(x: jax.Array, *, shape: Sequence[Dim] | None) -> jax.Array:
    if shape is not None:
        pairs = zip(shape, x.shape, strict=False)
        fits = len(shape) == x.ndim and all(wanted in (None, size) for wanted, size in pairs)
        expect(fits, f"expects the shape {spell(shape)}, but got {shown(x.shape)}")
    return x
