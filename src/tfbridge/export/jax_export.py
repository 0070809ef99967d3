"""Exporting through `jax.export`, which traces the kernels with symbols for the open sizes."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any

import jax

from tfbridge.dialects import func
from tfbridge.dialects.stablehlo.builder import HloBuilder
from tfbridge.errors import Unsupported
from tfbridge.export.open_sizes import Bound, Inputs, Sized, bounds_of, factored, limits
from tfbridge.ir import Operation, Type, Value, i1
from tfbridge.kernels import tracing
from tfbridge.legalize.dynamic.sizes import size_of

Spec = jax.ShapeDtypeStruct

_PLATFORMS = ("cpu", "cuda", "rocm", "tpu")


def spec_of(type: Type) -> Spec:
    return Spec(type.dims, type.dtype)


def input_specs(inputs: Inputs) -> dict[str, Spec]:
    scope = jax.export.SymbolicScope(list(map(str, bounds_of(inputs))))
    return {
        name: Spec(
            jax.export.symbolic_shape(",".join(map(str, each.sizes)), scope=scope), each.type.dtype
        )
        for name, each in inputs.items()
        if isinstance(each, Sized)
    }


@contextlib.contextmanager
def _export_faults() -> Iterator[None]:
    try:
        yield
    except (ValueError, NotImplementedError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise Unsupported(
            f"JAX cannot export the program: {reason}; fix its sizes with --shape"
        ) from None


def serialized(
    function: Callable[..., Any], positional: Sequence[Any], named: Mapping[str, Spec]
) -> bytes:
    """For `jax.export.deserialize`, on any platform."""
    with _export_faults():
        return bytes(tracing.exported(function, _PLATFORMS, positional, named).serialize())


def polymorphic_module(
    function: Callable[..., Any], specs: Sequence[Spec], bounds: Sequence[Bound]
) -> Operation:
    """A module of one function, which tests its own sizes, since JAX's assertions are not pure.

    `function` gets the outcome as `fits`.
    """
    with _export_faults():
        module = tracing.polymorphic_module(
            lambda fits, *arguments: function(*arguments, fits=fits), [Spec((), bool), *specs]
        )
    main = func.main_of(module)
    fits, *arguments = main.body.arguments
    b = HloBuilder.at_start(main.body)
    tests = _size_tests(b, arguments, specs, bounds)
    fits.replace_uses(reduce(partial(b.binary, "and"), tests, b.scalar(True, i1)))
    func.erase_arguments(main, [0])
    return module


def _size_tests(
    b: HloBuilder, arguments: Sequence[Value], specs: Sequence[Spec], bounds: Sequence[Bound]
) -> Iterator[Value]:
    """What the trace takes for granted: each symbol has one whole value, within its bounds."""
    symbols: dict[str, Value] = {}
    for argument, spec in zip(arguments, specs, strict=True):
        for axis, stated in enumerate(spec.shape):
            if not isinstance(size := size_of(b, argument, axis), Value):
                continue
            factor, symbol = factored(str(stated))
            if is_first := symbol not in symbols:
                value = symbols[symbol] = size if factor == 1 else b.divide(size, factor)
                low, high = limits(symbol, bounds)
                yield b.compare("GE", value, low)
                yield from [] if high is None else [b.compare("LE", value, high)]
            if factor > 1 or not is_first:
                yield b.compare("EQ", size, b.multiply(symbols[symbol], factor))
