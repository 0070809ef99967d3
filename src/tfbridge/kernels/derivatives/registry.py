"""Registering an op's derivative, and running an op so that JAX finds it.

A rule has the calling form of a kernel. An op with no rule has the derivative of its kernel.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_derivatives import SymbolicZero

from tfbridge.dialects.tf.calling import OpFunction, as_results
from tfbridge.ir import Operation
from tfbridge.ir.loading import import_submodules
from tfbridge.kernels.interpreter import run_op, staged
from tfbridge.kernels.jax_registry import built_in_kernels, collecting_checks
from tfbridge.kernels.tracing import kernel_settings
from tfbridge.kernels.user_registry import user_kernels

F = TypeVar("F", bound=Callable[..., Any])

Change = Callable[[jax.Array], jax.Array]
Slope = jax.Array | float | Change | None
"""A partial derivative: a factor, a linear function of the operand's change, or None for none."""
Gradients = Sequence[jax.Array | None]
"""For an op's first operands."""
Tangents = dict[int, jax.Array]
"""By the operand's number. One that does not change is left out."""
_Rule = Callable[[Operation, list[Any], list[jax.Array], Tangents], list[Any]]
"""From an op, its operands, its results and the tangents, to those of its first results."""

_rules: dict[str, _Rule] = {}
_limits: dict[str, tuple[int | None, int | None]] = {}
_unconjugated: set[str] = set()


def _register(op_types: Sequence[str], rule: _Rule) -> None:
    for op_type in op_types:
        assert f"tf.{op_type}" not in _rules, f"{op_type} has two derivatives"
        _rules[f"tf.{op_type}"] = rule


def no_gradient(*op_types: str) -> None:
    """TensorFlow takes the results of these ops for constants."""
    partial_gradient(*op_types, operands=0)


def partial_gradient(
    *op_types: str, operands: int | None = None, results: int | None = None
) -> None:
    """Only so many first operands, or first results, have a gradient."""
    _limits.update({f"tf.{op_type}": (operands, results) for op_type in op_types})


def unconjugated(*op_types: str) -> None:
    """TensorFlow's complex gradients conjugate the operands, but those of these ops do not."""
    _unconjugated.update(f"tf.{op_type}" for op_type in op_types)


def pullback(*op_types: str) -> Callable[[F], F]:
    """Registers a function that gives the operands' `Gradients`, and is linear in the results'.

    It takes those, then the results, and then the operands.
    """

    def register(function: F) -> F:
        def rule(op: Operation, operands: list[Any], results: Any, tangents: Tangents) -> list[Any]:
            def pull(gradients: list[jax.Array]) -> Tangents:
                found = _call(function, op, operands, gradients, results)
                pairs = ((n, each) for n, each in enumerate(found) if each is not None)
                return {n: each.astype(tangents[n].dtype) for n, each in pairs if n in tangents}

            pulled, transposed = jax.vjp(pull, list(map(jnp.zeros_like, results)))
            return list(transposed({number: tangents[number] for number in pulled})[0])

        _register(op_types, rule)
        return function

    return register


def surrogate(*op_types: str) -> Callable[[F], F]:
    """Registers a function whose derivative in JAX is the op's in TensorFlow.

    Its value is never used, and it may leave out last results that are no floats.
    """

    def register(function: F) -> F:
        def rule(op: Operation, operands: list[Any], _: Any, tangents: Tangents) -> list[Any]:
            def varied(moving: dict[int, jax.Array]) -> list[Any]:
                given = [moving.get(number, each) for number, each in enumerate(operands)]
                return as_results(_call(function, op, given))

            return list(jax.jvp(varied, [{n: operands[n] for n in tangents}], [tangents])[1])

        _register(op_types, rule)
        return function

    return register


def slopes(*op_types: str) -> Callable[[F], F]:
    """Registers the function that gives a `Slope` for each operand of an elementwise op."""

    def register(function: F) -> F:
        def rule(op: Operation, operands: list[Any], _: Any, tangents: Tangents) -> list[Any]:
            shape = jnp.broadcast_shapes(*(each.shape for each in operands))
            found = _call(function, op, [jnp.broadcast_to(each, shape) for each in operands])
            by_operand = found if isinstance(found, tuple) else (found,)
            terms = [
                _scaled(jnp.broadcast_to(tangent, shape), slope)
                for number, tangent in tangents.items()
                if (slope := by_operand[number]) is not None
            ]
            return [functools.reduce(jnp.add, terms)] if terms else []

        _register(op_types, rule)
        return function

    return register


def _scaled(tangent: jax.Array, slope: jax.Array | float | Change) -> jax.Array:
    return slope(tangent) if callable(slope) else tangent * slope


def _call(function: Callable[..., Any], op: Operation, operands: list[Any], *leading: Any) -> Any:
    """The kernel has vetted the attributes, so a rule takes only those that it needs."""
    rule = OpFunction(function, ignores=op.attributes)
    return function(*leading, *rule.grouped(op, operands), **rule.keywords(op))


def kernel_of(op_type: str) -> Callable[..., Any]:
    return built_in_kernels()[f"tf.{op_type}"].function


@functools.cache
def _loaded_rules() -> dict[str, _Rule]:
    import_submodules(__name__.rpartition(".")[0])
    return _rules


def is_differentiable(value: Any) -> bool:
    """Whether it is a JAX array of floats. What is known at compile time is in NumPy's."""
    return isinstance(value, jax.Array) and bool(jnp.issubdtype(value.dtype, jnp.inexact))


def held_constant(values: Sequence[Any]) -> list[Any]:
    return [lax.stop_gradient(each) if is_differentiable(each) else each for each in values]


def run_differentiably(op: Operation, operands: list[Any]) -> list[Any]:
    """As `run_op`. The op's rule is traced only if JAX comes to differentiate it."""
    rule = _loaded_rules().get(op.name)
    if op.name in user_kernels() or not any(map(is_differentiable, operands)):
        return run_op(op, operands)
    if op.name in _limits:
        taken, given = _limits[op.name]
        return _held_from(given, run_op(op, _held_from(taken, operands)))
    if rule is None:
        return run_op(op, operands)
    results = run_op(op, held_constant(operands))
    return _ruled(op, rule, operands, results) if any(y.size != 0 for y in results) else results


def _held_from(start: int | None, values: list[Any]) -> list[Any]:
    return values if start is None else values[:start] + held_constant(values[start:])


def _ruled(op: Operation, rule: _Rule, operands: list[Any], results: list[Any]) -> list[jax.Array]:
    constant = built_in_kernels()[op.name].constant_operands(op)
    arrays = {
        number: staged(each, type)
        for number, (each, type) in enumerate(zip(operands, op.operand_types, strict=True))
        if number not in constant
    }
    known = {number: operands[number] for number in constant}

    def tangents_of(arrays: dict[int, jax.Array], results: Any, tangents: Tangents) -> list[Any]:
        given = [each for _, each in sorted({**known, **arrays}.items())]
        if op.name in _unconjugated:
            given = [each.conj() for each in given]
        with kernel_settings(), collecting_checks():
            return rule(op, given, results, tangents)

    return with_derivative(results, arrays, tangents_of)


def with_derivative(
    results: list[jax.Array],
    operands: dict[int, jax.Array],
    tangents_of: Callable[[dict[int, jax.Array], list[jax.Array], Tangents], list[Any]],
) -> list[jax.Array]:
    """The results, with new tangents. `tangents_of` gets the operands, them, and the tangents."""

    @jax.custom_jvp
    def attached(results: list[jax.Array], operands: dict[int, jax.Array]) -> list[jax.Array]:
        return results

    def derivative(primals: tuple[Any, Any], tangents: tuple[Any, Any]) -> tuple[Any, Any]:
        changed = {n: t for n, t in tangents[1].items() if not isinstance(t, SymbolicZero)}
        values = attached(*primals)
        found = tangents_of(primals[1], values, changed) if changed else []
        padded = [*found, *[None] * (len(primals[0]) - len(found))]
        return values, list(map(_tangent_for, primals[0], padded))

    attached.defjvp(derivative, symbolic_zeros=True)
    return attached(results, operands)


def _tangent_for(result: jax.Array, tangent: jax.Array | None) -> Any:
    if tangent is None or not jnp.issubdtype(result.dtype, jnp.inexact):
        return SymbolicZero(jax.typeof(result).to_tangent_aval())
    return jnp.broadcast_to(tangent, result.shape).astype(result.dtype)
