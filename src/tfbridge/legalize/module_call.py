"""Calling a StableHLO module from JAX, through one primitive whose lowering splices it in."""

from collections.abc import Sequence
from typing import Any

import jax
from jax.extend.core import Primitive
from jax.extend.mlir import ir as mlir_ir
from jax.interpreters import mlir

from tfbridge.dialects import func
from tfbridge.ir import Operation, Type, lookup_symbol, to_text

_module_p = Primitive("stablehlo_module")
_module_p.multiple_results = True


def call_module(module: Operation, arguments: Sequence[Any]) -> list[jax.Array]:
    """Calls `@main`, whose shapes are static. It works under `jax.jit`, but has no gradient."""
    main = lookup_symbol(module, "main")
    assert main is not None
    text, types = to_text(module, generic=True), func.function_type(main).results
    return list(_module_p.bind(*arguments, text=text, types=types))


def _abstract_results(*_: Any, text: str, types: Sequence[Type]) -> list[Any]:
    return [jax.core.ShapedArray(type.dims, type.dtype) for type in types]


def _lower(ctx: Any, *arguments: Any, text: str, types: Sequence[Type]) -> Any:
    context, module = ctx.module_context, mlir_ir.Module.parse(text)
    name = mlir.merge_mlir_modules(context.module, "model", module, context.symbol_table)
    callee: dict[str, Any] = {"callee": mlir_ir.FlatSymbolRefAttr.get(name)}
    results = [mlir_ir.Type.parse(type.text) for type in types]
    return mlir_ir.Operation.create("func.call", results, list(arguments), callee).results


_module_p.def_abstract_eval(_abstract_results)
mlir.register_lowering(_module_p, _lower)
