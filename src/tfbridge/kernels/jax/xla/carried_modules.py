"""The StableHLO that an `XlaCallModule` carries, as jax2tf and Keras on JAX write it."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.mlir import ir as mlir_ir
from jax.extend.mlir import refine_polymorphic_shapes
from jax.extend.mlir.dialects import stablehlo

from tfbridge.dialects import func, tf
from tfbridge.dialects.stablehlo.builder import HloBuilder
from tfbridge.dialects.stablehlo.custom_calls import SHAPE_ASSERTION, refuse_microkernel_calls
from tfbridge.dialects.tf.calling import Invalid, NotSupported
from tfbridge.dialects.tf.types import element_of
from tfbridge.errors import plural
from tfbridge.formats.real_mlir import (
    custom_calls_to,
    from_real,
    keep_only_main,
    real_context,
    to_real,
)
from tfbridge.ir import (
    Block,
    Builder,
    Operation,
    Region,
    TensorType,
    Type,
    Value,
    i32,
    insert_symbol,
    lookup_symbol,
    rename_symbol,
    to_bytes,
    unique_symbol_name,
)
from tfbridge.kernels.jax.xla.result_sizes import Shapes, fitted_shapes
from tfbridge.kernels.jax_registry import check, kernel
from tfbridge.kernels.module_call import call_module

_TOKEN = "!stablehlo.token"
_SIZE_OF = "stablehlo.get_dimension_size"
_PLATFORM_NAMES = {"cpu": ("CPU",), "gpu": ("CUDA", "ROCM"), "tpu": ("TPU",)}
_DESCRIPTIVE = ("version", "Sout", "has_token_input_output", "use_shardy_partitioner")


@kernel("XlaCallModule", ignores=_DESCRIPTIVE)
def xla_call_module(
    operands: list[jax.Array],
    *,
    module: str,
    platforms: Sequence[str],
    disabled_checks: Sequence[str],
    _target_platform: str = "cpu",
) -> list[jax.Array]:
    """Symbolic dimensions take their values from the operands' shapes."""
    index = _platform_index(platforms, _target_platform)
    checks_shapes = "shape_assertions" not in disabled_checks

    def wrapped(shapes: Shapes) -> Operation:
        with real_context() as context:
            carried = from_real(_read(to_bytes(module), context))
        _wrap(carried, list(map(_type, shapes, operands)), index)
        return carried

    def result_shapes(shapes: Shapes) -> Shapes:
        static = func.main_of(_refined(wrapped(shapes), checks_shapes))
        return [type.dims for type in func.function_type(static).results]

    shapes = [operand.shape for operand in operands]
    if not all(isinstance(size, int) for shape in shapes for size in shape):
        results = fitted_shapes(shapes, result_shapes)
        return _call_open(wrapped(shapes), operands, results, checks_shapes)
    static = _refined(wrapped(shapes), checks_shapes)
    for search in custom_calls_to("ApproxTopK", static):
        _sort_exactly(search)
    refuse_microkernel_calls(static)
    return call_module(static, operands)


def _type(shape: Sequence[Any], like: Any) -> Type:
    fixed = tuple(size if isinstance(size, int) else None for size in shape)
    return TensorType(fixed, element_of(like.dtype))


def _refined(module: Operation, checks_shapes: bool) -> Operation:
    """With static shapes throughout."""
    with real_context():
        try:
            refined = refine_polymorphic_shapes(
                to_real(module).operation.get_asm(binary=True),
                enable_shape_assertions=checks_shapes,
                validate_static_shapes=True,
            )
        except (jax.errors.JaxRuntimeError, ValueError) as error:
            reason = " ".join(str(error).split())[:400]
            raise Invalid(f"does not accept the shapes of its operands: {reason}") from None
        return from_real(mlir_ir.Module.parse(refined))


def _call_open(
    module: Operation, operands: list[jax.Array], shapes: Shapes, checks_shapes: bool
) -> list[jax.Array]:
    """The module also gives its results' real sizes and its assertions, to be checked."""
    if custom_calls_to("ApproxTopK", module):
        raise NotSupported("has an approximate search, which needs fixed sizes")
    refuse_microkernel_calls(module)
    main = func.main_of(module)
    end = main.body.terminator
    b, results, measured, expected = HloBuilder.before(end), [], [], []
    for value, shape in zip(end.operands, shapes, strict=True):
        for axis, size in enumerate(shape):
            if not value.type.shape or value.type.shape[axis] is None:
                dimension = {"dimension": axis}
                measured.append(
                    b.create(_SIZE_OF, [value], [TensorType((), i32)], dimension).result
                )
                expected.append(size)
        type = _type(shape, value.type)
        results.append(value if value.type is type else b.hlo("convert", [value], type))
    for assertion in custom_calls_to(SHAPE_ASSERTION, main):
        if checks_shapes:
            if assertion.parent is not main.body:
                raise NotSupported("asserts a shape inside a loop or branch, so needs fixed sizes")
            measured.append(assertion.operands[0])
            expected.append(True)
        assertion.erase()
    end.set_operands([*results, *measured])
    func.refresh_type(main)
    given = call_module(module, operands, shapes=[*shapes, *[()] * len(measured)])
    for found, wanted in zip(given[len(results) :], expected, strict=True):
        check(found == jnp.asarray(wanted), "does not accept the shapes of its operands")
    return given[: len(results)]


def _read(data: bytes, context: Any) -> Any:
    try:
        if b"StableHLO" in data[:32] or (data.startswith(b"ML\xefR") and b"\0vhlo\0" in data):
            return stablehlo.deserialize_portable_artifact(context, data)
        return mlir_ir.Module.parse(data)
    except (ValueError, mlir_ir.MLIRError):
        cause = "it is damaged, or from a newer StableHLO than this jaxlib's"
        raise NotSupported(f"carries a module that cannot be read; {cause}") from None


def _platform_index(platforms: Sequence[str], target: str) -> int | None:
    """What a module for several platforms takes first.

    One for other platforms than ours is still tried: plain StableHLO runs anywhere, and XLA names
    any custom call that it lacks.
    """
    ours = _PLATFORM_NAMES[target]
    found = next((number for number, name in enumerate(platforms) if name in ours), 0)
    return found if len(platforms) > 1 else None


def _wrap(module: Operation, types: Sequence[Type], platform_index: int | None) -> None:
    """Gives the module a `@main` that takes just the operands, with these types."""
    if (inner := lookup_symbol(module, "main")) is None:
        raise Invalid("carries a module that has no function @main")
    rename_symbol(inner, unique_symbol_name(module, "main"))
    main = func.new_function("main", types)
    insert_symbol(module, main)
    b, wanted = HloBuilder.at_end(main.body), list(func.function_type(inner).inputs)
    arguments: list[Value] = []
    if platform_index is not None and wanted:
        arguments.append(b.constant(platform_index, wanted.pop(0)))
    if (count := sum(type.text != _TOKEN for type in wanted)) != len(types):
        raise Invalid(f"has {plural(len(types), 'operand')}, but its module takes {count}")
    operands = iter(main.body.arguments)
    for type in wanted:
        given = b.hlo("create_token", (), type) if type.text == _TOKEN else next(operands)
        if not tf.compatible(given.type, type):
            raise Invalid(f"has an operand of {given.type}, but its module takes {type}")
        arguments.append(given if given.type is type else b.hlo("convert", [given], type))
    results = b.clone_block(inner.body, arguments)
    b.create(func.RETURN, [each for each in results if each.type.text != _TOKEN])
    func.refresh_type(main)
    keep_only_main(module)


def _sort_exactly(search: Operation) -> None:
    """An approximate search names a function, which could not follow it into another module."""
    b, given = HloBuilder.before(search), search.operands[: len(search.results)]
    comparator = lookup_symbol(search, search.attributes["called_computations"][0])
    assert comparator is not None
    order = Block()
    pairs = [order.add_argument(type) for type in comparator.body.argument_types]
    inside = Builder.at_end(order)
    inside.create("stablehlo.return", inside.clone_block(comparator.body, pairs))
    options = {"dimension": search.attributes["mhlo.backend_config"]["reduction_dim"]}
    types, regions = [each.type for each in given], [Region(order)]
    ordered = b.create("stablehlo.sort", given, types, options | {"is_stable": True}, regions)
    search.replace(
        b.slice(each, [range(size) for size in type.dims])
        for each, type in zip(ordered.results, search.result_types, strict=True)
    )
