"""Ops that hand their operands on."""

import jax
from jax import lax

from tfbridge.kernels.jax_registry import kernel


@kernel(
    "Identity", "Snapshot", "DeepCopy", "GuaranteeConst", "DebugGradientIdentity", "_EagerConst"
)
@kernel("PlaceholderWithDefault", ignores=["shape"])
@kernel("PreventGradient", ignores=["message"])
def identity(x: jax.Array) -> jax.Array:
    return x


@kernel("StopGradient")
def stop_gradient(x: jax.Array) -> jax.Array:
    return lax.stop_gradient(x)
