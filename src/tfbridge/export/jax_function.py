"""A signature as a pure JAX function of its variables and inputs."""

from __future__ import annotations

import itertools
from collections.abc import Container, Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from tfbridge.compiler.driver import flatten
from tfbridge.compiler.plans import HIDDEN, INITIALIZED, Argument
from tfbridge.dialects import func
from tfbridge.dialects.tf.spelling import spell_dtype, spell_shape, spell_type
from tfbridge.dialects.tf.types import type_of
from tfbridge.errors import Error, InvalidInput, Unsupported
from tfbridge.export.differentiable import Differentiator, fixed_sizes
from tfbridge.export.failures import guarded
from tfbridge.export.size_conflicts import SizeConflict
from tfbridge.export.staging import Outcome
from tfbridge.export.wide_call import call_wide
from tfbridge.formats.stored_model import StoredSignature
from tfbridge.ir import Array, DenseElements, TensorType
from tfbridge.ir.types import shapes_compatible
from tfbridge.kernels.user_registry import custom_op_results
from tfbridge.runtime.compiled import CompiledFunction
from tfbridge.runtime.inputs import as_tensor, completed
from tfbridge.runtime.store import uninitialized

UPDATES = f"{HIDDEN}updates"
"""The output that holds the new values of the variables that a signature writes."""

Fixed = tuple[DenseElements | None, ...]
"""For each argument, its value if that decides a shape."""


class JaxFunction:
    """A signature in JAX: `function(params, **inputs)` gives a dictionary of outputs."""

    def __init__(self, name: str, signature: StoredSignature, function: CompiledFunction) -> None:
        self.__name__ = name
        self._signature = signature
        self._context = function.context
        for key, info in (*signature.inputs.items(), *signature.outputs.items()):
            if info.type.dtype == object:
                raise Unsupported(f"'{key}' holds {info.type.element}, which JAX does not have")
        self._flattened = flatten(function.import_module(), keep_gradient_marks=True)
        self._arguments = self._flattened.interface.arguments
        self._types = func.main_of(self._flattened.module).body.argument_types
        self._constants = {
            each.name: _known(self._stored(each.name))
            for each in self._arguments
            if each.kind == "weight" and (each.is_static or each.name.startswith(INITIALIZED))
        }
        store = self._context.weights.store
        taken = {each.name for each in self._arguments if each.kind != "input"}
        self._overwritten = [
            name
            for name in self._flattened.interface.updates
            if name not in taken and store.type(name) is not None
        ]
        library = partial(store.source.import_library_function, custom_op=custom_op_results)
        self._differentiator = Differentiator(self._context.options, library)
        # JAX remembers a trace for each set of shapes.
        self._jitted = jax.jit(self._staged, static_argnums=0)

    def current_params(self, without: Container[str] = ()) -> dict[str, jax.Array]:
        taken = [each.name for each in self._arguments if each.kind != "input"]
        names = [name for name in (*taken, *self._overwritten) if name not in self._constants]
        return {name: jnp.asarray(self._stored(name)) for name in names if name not in without}

    def _stored(self, name: str) -> Array:
        store = self._context.weights.store
        with store.lock:
            if (copy := store.copy_of(name)) is None:
                raise uninitialized(name)
        return copy

    def __call__(
        self, params: Mapping[str, Any], /, *positional: Any, **inputs: Any
    ) -> dict[str, Any]:
        """An only input may also be given without its name."""
        signature = self._signature
        if not isinstance(params, Mapping):
            raise InvalidInput(
                "the function takes the dictionary of parameters first, then the inputs"
            )
        inputs = completed(self.__name__, signature, positional, inputs)
        rows = zip(self._arguments, self._types, strict=True)
        values = [self._value(argument, type, params, inputs) for argument, type in rows]
        fixed = tuple(each if isinstance(each, DenseElements) else None for each in values)
        arrays = [each for each in values if not isinstance(each, DenseElements)]
        overwritten = {name: params[name] for name in self._overwritten if name in params}
        results = self._jitted(fixed, arrays, overwritten)
        return named_results(results, list(signature.outputs), self._flattened.interface.updates)

    def _value(
        self, argument: Argument, type: Any, params: Mapping[str, Any], inputs: Mapping[str, Any]
    ) -> Any:
        if argument.kind == "input":
            name, info = list(self._signature.inputs.items())[int(argument.name)]
            value, type, what = inputs[name], info.type, f"the input '{name}'"
        elif argument.name in self._constants:
            return self._constants[argument.name]
        elif argument.name in params:
            value, what = params[argument.name], f"the parameter '{argument.name}'"
        else:
            raise InvalidInput(f"the parameters lack '{argument.name}'")
        if argument.is_static:
            if isinstance(value, jax.core.Tracer):
                raise InvalidInput(
                    f"{what} decides a shape, so JAX cannot trace it; pass a NumPy value"
                )
            return _known(as_tensor(value, type, what).copy())
        return _checked(value, type, what)

    def _staged(
        self, fixed: Fixed, arrays: Sequence[jax.Array], overwritten: Mapping[str, jax.Array]
    ) -> list[jax.Array]:
        names = [each.name if each.kind == "state" else None for each in self._arguments]
        names = [name for name, known in zip(names, fixed, strict=True) if known is None]
        names, arrays = [*names, *overwritten], [*arrays, *overwritten.values()]

        def state_in(arrays: Sequence[jax.Array]) -> dict[str, jax.Array]:
            return {name: each for name, each in zip(names, arrays, strict=True) if name}

        def interpret(*arrays: jax.Array) -> Outcome:
            given = iter(arrays)
            values = [
                next(given).astype(type.dtype) if known is None else known.array
                for known, type in zip(fixed, self._types, strict=True)
            ]
            return self._differentiator.run(self._flattened, values, state_in(arrays))

        # Outside, since the least integer depends on the width that the caller gets.
        try:
            results, passed = call_wide(interpret, *arrays)
        except SizeConflict as conflict:
            raise _with_advice(conflict) from None
        pairs = zip(self._arguments, fixed, strict=True)
        state = {each.name: known.array for each, known in pairs if known is not None}
        before = map((state | state_in(arrays)).get, self._flattened.interface.updates)
        return guarded(results, passed, list(before))


def named_results(
    results: Sequence[Any], outputs: Sequence[str], updates: Sequence[str]
) -> dict[str, Any]:
    """`results` are the outputs, and then the new values of variables."""
    named: dict[str, Any] = dict(zip(outputs, results, strict=False))
    if updates:
        named[UPDATES] = dict(zip(updates, results[len(outputs) :], strict=True))
    return named


def _with_advice(conflict: SizeConflict) -> Error:
    """Under `jax.export`, the symbols and their constraints are the caller's."""
    for first, second in itertools.combinations(conflict.symbols, 2):
        if conflict.is_resolved_by({second: first}, ()):
            return conflict.with_note(f"it needs {first} and {second} equal; give them one name")
    limits, factors = conflict.needed_limits({})
    if bounds := list(map(str, limits)):
        advice = f"give jax.export.symbolic_shape the constraints {bounds}"
        return conflict.with_note(f"it needs {' and '.join(bounds)}; {advice}")
    if factors:
        sizes = " and ".join(
            f"{factor}*{symbol} for {symbol}" for symbol, factor in factors.items()
        )
        return conflict.with_note(f"it needs multiples; give jax.export.symbolic_shape {sizes}")
    return conflict.with_note(f"give a number in place of {' or '.join(conflict.symbols)}")


def _known(array: Array) -> DenseElements:
    return DenseElements(array, type_of(array))


def _checked(value: Any, type: TensorType, what: str) -> Any:
    if not isinstance(value, jax.Array):
        array = as_tensor(value, type, what)
        narrow = jax.dtypes.canonicalize_dtype(array.dtype)
        if narrow.kind in "iu" and (array.astype(narrow) != array).any():
            raise InvalidInput(f"{what} has values beyond {narrow}; enable JAX's 64-bit types")
        return array
    kinds = jnp.floating, jnp.integer, jnp.complexfloating, jnp.bool_
    is_alike = any(jnp.issubdtype(value.dtype, k) and jnp.issubdtype(type.dtype, k) for k in kinds)
    shape = fixed_sizes(value.shape)
    if not is_alike or not shapes_compatible(shape, type.shape):
        given = spell_dtype(value.dtype) + spell_shape(shape)
        raise InvalidInput(f"{what} must be {spell_type(type)}, but is {given}")
    return value
