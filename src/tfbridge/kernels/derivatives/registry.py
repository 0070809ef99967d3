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
from tfbridge.kernels.jax_registry import built_in_kernels, collecting_checks, user_kernels
from tfbridge.kernels.tracing import kernel_settings

F = TypeVar("F", bound=Callable[..., Any])

Change = Callable[[jax.Array], jax.Array]
Slope = jax.Array | float | Change | None
"""A partial derivative: a factor, a linear function of the operand's change, or None for none."""
_Rule = Callable[[Operation, list[Any], dict[int, jax.Array]], list[Any]]
"""From an op, its operands and the tangents of some, to those of its first results."""

_rules: dict[str, _Rule | None] = {}


def _register(op_types: Sequence[str], rule: _Rule | None) -> None:
    for op_type in op_types:
        assert f"tf.{op_type}" not in _rules, f"{op_type} has two derivatives"
        _rules[f"tf.{op_type}"] = rule


def no_gradient(*op_types: str) -> None:
    """TensorFlow takes the results of these ops for constants."""
    _register(op_types, None)


def surrogate(*op_types: str) -> Callable[[F], F]:
    """Registers a function whose derivative in JAX is the op's in TensorFlow.

    Its value is never used, and it may leave out last results that are no floats.
    """

    def register(function: F) -> F:
        def rule(op: Operation, operands: list[Any], tangents: dict[int, jax.Array]) -> list[Any]:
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
        def rule(op: Operation, operands: list[Any], tangents: dict[int, jax.Array]) -> list[Any]:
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


def _call(function: Callable[..., Any], op: Operation, operands: list[Any]) -> Any:
    """The kernel has vetted the attributes, so a rule takes only those that it needs."""
    rule = OpFunction(function, ignores=op.attributes)
    return function(*rule.grouped(op, operands), **rule.keywords(op))


def kernel_of(op_type: str) -> Callable[..., Any]:
    return built_in_kernels()[f"tf.{op_type}"].function


@functools.cache
def derivative_rules() -> dict[str, _Rule | None]:
    import_submodules(__name__.rpartition(".")[0])
    return _rules


def is_differentiable(value: Any) -> bool:
    """Whether it is a JAX array of floats. What is known at compile time is in NumPy's."""
    return isinstance(value, jax.Array) and bool(jnp.issubdtype(value.dtype, jnp.inexact))


def held_constant(values: Sequence[Any]) -> list[Any]:
    return [lax.stop_gradient(each) if is_differentiable(each) else each for each in values]


def run_differentiably(op: Operation, operands: list[Any]) -> list[Any]:
    """As `run_op`. The op's rule is traced only if JAX comes to differentiate it."""
    rules = derivative_rules()
    moving = {n: each for n, each in enumerate(operands) if is_differentiable(each)}
    if op.name not in rules or op.name in user_kernels() or not moving:
        return run_op(op, operands)
    results = run_op(op, held_constant(operands))
    if (rule := rules[op.name]) is None or not all(each.size != 0 for each in results):
        return results
    constant = built_in_kernels()[op.name].constant_operands(op)
    arrays = {
        number: staged(each, type)
        for number, (each, type) in enumerate(zip(operands, op.operand_types, strict=True))
        if number not in constant
    }
    known = {number: operands[number] for number in constant}

    def tangents_of(arrays: dict[int, jax.Array], tangents: dict[int, Any]) -> list[Any]:
        given = [each for _, each in sorted({**known, **arrays}.items())]
        with kernel_settings(), collecting_checks():
            return rule(op, given, tangents)

    return with_derivative(results, arrays, tangents_of)


def with_derivative(
    results: list[jax.Array],
    operands: dict[int, jax.Array],
    tangents_of: Callable[[dict[int, jax.Array], dict[int, Any]], list[Any]],
) -> list[jax.Array]:
    """The results, whose tangents now come from the operands and from those that have tangents."""

    @jax.custom_jvp
    def attached(results: list[jax.Array], operands: dict[int, jax.Array]) -> list[jax.Array]:
        return results

    def derivative(primals: tuple[Any, Any], tangents: tuple[Any, Any]) -> tuple[Any, Any]:
        changed = {n: t for n, t in tangents[1].items() if not isinstance(t, SymbolicZero)}
        found = tangents_of(primals[1], changed) if changed else []
        padded = [*found, *[None] * (len(primals[0]) - len(found))]
        return attached(*primals), list(map(_tangent_for, primals[0], padded))

    attached.defjvp(derivative, symbolic_zeros=True)
    return attached(results, operands)


def _tangent_for(result: jax.Array, tangent: jax.Array | None) -> Any:
    if tangent is None or not jnp.issubdtype(result.dtype, jnp.inexact):
        return SymbolicZero(jax.typeof(result).to_tangent_aval())
    return jnp.broadcast_to(tangent, result.shape).astype(result.dtype)
