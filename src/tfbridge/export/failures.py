"""What a pure JAX function gives when one of its run-time checks has failed."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp

from tfbridge.dialects.tfbridge import failure_value


def guarded(
    results: Sequence[jax.Array], passed: jax.Array | None, old_state: Sequence[Any] = ()
) -> list[jax.Array]:
    """The results if all checks have `passed`, and otherwise NaN or the least value of their type.

    The last results are new values of variables, and give way to `old_state`. That holds None for
    a variable with no value to keep.
    """
    if passed is None:
        return list(results)
    before = [*[None] * (len(results) - len(old_state)), *old_state]
    return [
        jnp.where(passed, new, jnp.asarray(old).astype(new.dtype))
        if old is not None and jnp.shape(old) == new.shape
        else _or_failure(new, passed)
        for new, old in zip(results, before, strict=True)
    ]


@jax.custom_jvp
def _or_failure(result: jax.Array, passed: jax.Array) -> jax.Array:
    return jax.lax.select(passed, result, jnp.full_like(result, failure_value(result.dtype)))


@_or_failure.defjvp
def _derivative(primals: tuple[Any, Any], tangents: tuple[Any, Any]) -> tuple[Any, Any]:
    """That of a failed call is NaN as well, where a plain choice would give a harmless zero."""
    (result, passed), change = primals, tangents[0]
    if jnp.issubdtype(result.dtype, jnp.inexact):
        change = change * _or_failure(jnp.ones_like(result), passed)
    return _or_failure(result, passed), change
