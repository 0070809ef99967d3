"""Running `tf` ops on JAX arrays or tracers, by calling their kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf.calling import Invalid, NotSupported, OpFunction, as_results
from tfbridge.dialects.tf.evaluation import evaluate_with_numpy
from tfbridge.dialects.tf.sizes import check_size
from tfbridge.errors import plural
from tfbridge.ir import Block, Operation, SymbolRef, Type, Value, error_at, lookup_symbol
from tfbridge.ir.diagnostics import UnsupportedOp
from tfbridge.kernels import symbolic_sizes
from tfbridge.kernels.jax_registry import find_kernel
from tfbridge.kernels.user_registry import how_to_register


class MissingKernel(UnsupportedOp):
    """An op that JAX cannot run, whatever its sizes."""


def call_kernel(op: Operation, kernel: OpFunction, operands: Sequence[Any]) -> list[Any]:
    keywords = {name: _callable(op, value) for name, value in kernel.keywords(op).items()}
    results = as_results(kernel.function(*kernel.grouped(op, operands), **keywords))
    if len(results) != len(op.results):
        raise Invalid(f"has {plural(len(op.results), 'result')}, but its kernel {len(results)}")
    for result, array in zip(op.results, results, strict=True):
        if (dtype := jnp.result_type(array)) != result.type.dtype:
            raise Invalid(f"must give {result.type.dtype}, but its kernel gives {dtype}")
        check_size(jnp.shape(array), dtype.itemsize)
    return results


def _callable(op: Operation, attribute: Any) -> Callable[..., list[Any]] | Any:
    if not isinstance(attribute, (SymbolRef, tf.FuncAttr)):
        return attribute
    function = lookup_symbol(op, attribute.name)
    if function is None or not function.regions[0].blocks:
        raise Invalid(f"needs the function @{attribute.name}, which is not defined")
    return lambda *arguments: list(map(jnp.asarray, interpret(function.body, arguments)))


def interpret(block: Block, arguments: Sequence[Any]) -> list[Any]:
    """What the block's terminator gets. Values known at compile time stay NumPy arrays."""
    values: dict[Value, Any] = dict(zip(block.arguments, arguments, strict=True))
    for op in block.without_terminator:
        try:
            results = run_op(op, [values[operand] for operand in op.operands])
        except Invalid as fault:
            raise fault.at(op) from None
        values.update(zip(op.results, results, strict=True))
    return [values[operand] for operand in block.terminator.operands]


def run_op(op: Operation, operands: Sequence[Any]) -> list[Any]:
    """For an op without regions."""
    if op.spec.constant:
        return [tf.constant_array(op.result)]
    if op.name == "tf.NoOp":
        return []
    if (results := _at_compile_time(op, operands)) is not None:
        return results
    if (kernel := find_kernel(op.name)) is None:
        message = f"'{op.name}' has no kernel for XLA"
        raise error_at(op.location, message, how_to_register(op.name), kind=MissingKernel)
    constant = kernel.constant_operands(op)
    if missing := [number for number in constant if not isinstance(operands[number], np.ndarray)]:
        raise NotSupported(f"needs the value of operand {missing[0]} at compile time")
    pairs = enumerate(zip(operands, op.operand_types, strict=True))
    given = [each if n in constant else staged(each, type) for n, (each, type) in pairs]
    return call_kernel(op, kernel, given)


def _at_compile_time(op: Operation, operands: Sequence[Any]) -> list[Any] | None:
    if (sizes := symbolic_sizes.measure(op, operands)) is not None:
        return sizes
    if not all(isinstance(operand, np.ndarray) for operand in operands):
        return None
    if op.name == "tf.XlaOptimizationBarrier":  # It is meant for XLA, which never sees these.
        return list(operands)
    if any(map(symbolic_sizes.has_symbols, operands, op.operand_types)):
        return symbolic_sizes.evaluate(op, operands)
    return evaluate_with_numpy(op, operands)


def staged(value: Any, type: Type) -> jax.Array:
    """The value as a JAX array, however it is held."""
    if type.dtype == object:
        raise Invalid(f"works on {type.element}, which JAX does not have")
    if not isinstance(value, np.ndarray):
        return jnp.asarray(value)
    if symbolic_sizes.has_symbols(value, type):
        return jnp.stack([jnp.asarray(n).astype(type.dtype) for n in value.flat]).reshape(
            value.shape
        )
    if value.size > 1 and not any(value.strides):
        return jnp.full(value.shape, value.flat[0], value.dtype)
    return jnp.asarray(value)
