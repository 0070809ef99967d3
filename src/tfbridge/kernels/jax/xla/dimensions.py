"""The serialized messages in which XLA's ops name their dimensions."""

import jax
import jax.numpy as jnp
from jax import lax

from tfbridge.dialects.tf import Invalid
from tfbridge.dialects.tf.calling import NotSupported
from tfbridge.errors import Error
from tfbridge.formats import protos
from tfbridge.ir.attributes import to_bytes


def decoded(kind: str, attribute: str) -> protos.Message:
    try:
        return protos.parse_binary(kind, to_bytes(attribute), "the attribute")
    except Error:
        raise Invalid(f"has an attribute that is not a serialized {kind}") from None


def convolution_dimensions(numbers: protos.Message) -> lax.ConvDimensionNumbers:
    def axes(role: str, *leading: str) -> tuple[int, ...]:
        first = (getattr(numbers, f"{role}_{each}_dimension") for each in leading)
        return *first, *getattr(numbers, f"{role}_spatial_dimensions")

    lhs, result = (axes(role, "batch", "feature") for role in ("input", "output"))
    return lax.ConvDimensionNumbers(lhs, axes("kernel", "output_feature", "input_feature"), result)


def precisions(attribute: str) -> tuple[lax.Precision, lax.Precision]:
    """An op that asks for none gets the highest, as every other product does."""
    config = decoded("PrecisionConfig", attribute)
    if config.algorithm:
        raise NotSupported("is not supported with a dot algorithm in its precision_config")
    left, right = map(lax.Precision, config.operand_precision or ["highest", "highest"])
    return left, right


def index_vectors_last(
    indices: jax.Array, vector_axis: int, batching_axes: list[int]
) -> tuple[jax.Array, tuple[int, ...]]:
    """The form in which JAX takes indices, and where their batching axes then are."""
    moved = tuple(axis - (axis > vector_axis) for axis in batching_axes)
    if vector_axis == indices.ndim:
        return indices[..., None], moved
    return jnp.moveaxis(indices, vector_axis, -1), moved
