"""Calling a StableHLO module from JAX, through one primitive whose lowering splices it in."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
from jax.extend.core import Primitive
from jax.extend.mlir import ir as mlir_ir
from jax.interpreters import ad, batching, mlir

from tfbridge.dialects import func
from tfbridge.dialects.stablehlo.custom_calls import (
    CUSTOM_CALL,
    HOST_TARGET,
    KEY,
    host_calls,
    name_microkernel_calls,
)
from tfbridge.errors import Unsupported
from tfbridge.ir import Operation, Type, to_text

Callbacks = Mapping[str, Callable[..., Any]]
"""What answers each host call of a module, by its key. Each gives a tuple of the right types."""

_module_p = Primitive("stablehlo_module")
_module_p.multiple_results = True


class _HostCall(NamedTuple):
    """A Python callback that a module calls, with its types."""

    key: str
    callback: Callable[..., Any]
    operands: Sequence[Type]
    results: Sequence[Type]


def call_module(
    module: Operation,
    arguments: Sequence[Any],
    callbacks: Callbacks | None = None,
    shapes: Sequence[tuple[Any, ...]] = (),
) -> list[jax.Array]:
    """Calls `@main`. It works under `jax.jit`, but has no gradient.

    `shapes` are those of the results, if their types are not static.
    """
    main = func.main_of(module)
    text = to_text(module, generic=True, debug_info=name_microkernel_calls(module))
    types = func.function_type(main).results
    calls = tuple(_host_call(op, callbacks) for op in host_calls(module)) if callbacks else ()
    return list(
        _module_p.bind(*arguments, text=text, types=types, shapes=tuple(shapes), calls=calls)
    )


def _host_call(op: Operation, callbacks: Callbacks) -> _HostCall:
    key = op.attributes[KEY]
    return _HostCall(key, callbacks[key], tuple(op.operand_types), tuple(op.result_types))


def _abstract_results(
    *_: Any, types: Sequence[Type], shapes: Sequence[Any] = (), **others: object
) -> list[Any]:
    pairs = zip(shapes or [type.dims for type in types], types, strict=True)
    return [jax.core.ShapedArray(shape, type.dtype) for shape, type in pairs]


def _lower(
    ctx: Any,
    *arguments: Any,
    text: str,
    types: Sequence[Type],
    calls: Sequence[_HostCall],
    **_: Any,
) -> Any:
    context, module = ctx.module_context, mlir_ir.Module.parse(text)
    if calls:
        _tie_host_calls(ctx, module, {call.key: call for call in calls})
    name = mlir.merge_mlir_modules(context.module, "model", module, context.symbol_table)
    callee: dict[str, Any] = {"callee": mlir_ir.FlatSymbolRefAttr.get(name)}
    results = [mlir_ir.Type.parse(type.text) for type in types]
    return mlir_ir.Operation.create("func.call", results, list(arguments), callee).results


def _tie_host_calls(ctx: Any, module: Any, calls: Mapping[str, _HostCall]) -> None:
    found = []

    def visit(op: Any) -> Any:
        if op.name == CUSTOM_CALL and op.attributes["call_target_name"].value == HOST_TARGET:
            found.append(op)
        return mlir_ir.WalkResult.ADVANCE

    module.operation.walk(visit)
    for op in found:
        call = calls[op.attributes[KEY].value]
        sent, given = (_abstract_results(types=each) for each in (call.operands, call.results))
        with mlir_ir.InsertionPoint(op):
            inner = ctx.replace(avals_in=sent, avals_out=given)
            results, _, _ = mlir.emit_python_callback(
                inner,
                call.callback,
                None,
                list(op.operands),
                sent,
                given,
                has_side_effect=True,
                returns_token=False,
            )
        # JAX's wrapper checks the results, as ours has, and takes longer than a small host op.
        if inspect.isfunction((registered := ctx.module_context.host_callbacks)[-1]):
            registered[-1] = call.callback
        for old, new in zip(op.results, results, strict=True):
            old.replace_all_uses_with(new)
        op.erase()


def _mapped(arguments: Sequence[Any], axes: Sequence[int | None], **module: Any) -> Any:
    """The module's shapes are fixed, so it takes the members of a batch in turn."""

    def call(members: dict[int, jax.Array]) -> Any:
        return _module_p.bind(*(members.get(n, each) for n, each in enumerate(arguments)), **module)

    batches = {
        n: jax.numpy.moveaxis(arguments[n], axis, 0)
        for n, axis in enumerate(axes)
        if axis is not None
    }
    results = jax.lax.map(call, batches)
    return results, [0] * len(results)


def _refuse_derivative(*_: Any, **__: Any) -> Any:
    raise Unsupported(
        "cannot differentiate 'tf.XlaCallModule': it carries compiled StableHLO, which JAX can run "
        "but not look into; differentiate the JAX function that the model was made from"
    )


ad.primitive_jvps[_module_p] = _refuse_derivative
batching.primitive_batchers[_module_p] = _mapped
_module_p.def_abstract_eval(_abstract_results)
mlir.register_lowering(_module_p, _lower)
