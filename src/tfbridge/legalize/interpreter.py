"""Running `tf` ops on JAX arrays or tracers, by calling their kernels."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
import numpy as np

from tfbridge.dialects import tf
from tfbridge.dialects.tf.calling import Invalid, OpFunction, as_results
from tfbridge.dialects.tf.evaluation import evaluate_with_numpy
from tfbridge.errors import plural
from tfbridge.ir import Block, Operation, SymbolRef, Value, lookup_symbol
from tfbridge.legalize.kernel_registry import find_kernel


def call_kernel(op: Operation, kernel: OpFunction, operands: Sequence[Any]) -> list[Any]:
    keywords = {name: _callable(op, value) for name, value in kernel.keywords(op).items()}
    results = as_results(kernel.function(*kernel.grouped(op, operands), **keywords))
    if len(results) != len(op.results):
        raise Invalid(f"has {plural(len(op.results), 'result')}, but its kernel {len(results)}")
    for result, array in zip(op.results, results, strict=True):
        if (dtype := jnp.result_type(array)) != result.type.dtype:
            raise Invalid(f"must give {result.type.dtype}, but its kernel gives {dtype}")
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
            results = _run(op, [values[operand] for operand in op.operands])
        except Invalid as fault:
            raise op.error(str(fault)) from None
        values.update(zip(op.results, results, strict=True))
    return [values[operand] for operand in block.terminator.operands]


def _run(op: Operation, operands: list[Any]) -> list[Any]:
    if op.spec.constant:
        return [tf.constant_array(op.result)]
    if op.name == "tf.NoOp":
        return []
    known = [isinstance(operand, np.ndarray) for operand in operands]
    if all(known) and (results := evaluate_with_numpy(op, operands)) is not None:
        return results
    if (kernel := find_kernel(op.name)) is None:
        raise Invalid("has no kernel")
    constant = kernel.constant_operands(op)
    if missing := [number for number in constant if not known[number]]:
        raise Invalid(f"needs the value of operand {missing[0]} at compile time")
    staged = [each if n in constant else jnp.asarray(each) for n, each in enumerate(operands)]
    return call_kernel(op, kernel, staged)
