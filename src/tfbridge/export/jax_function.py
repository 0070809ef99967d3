"""A signature as a pure JAX function of its variables and inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from tfbridge.compiler.driver import flatten, with_static_shapes
from tfbridge.compiler.plans import HIDDEN, INITIALIZED, Argument
from tfbridge.dialects import func
from tfbridge.dialects.tf.spelling import spell_dtype, spell_shape, spell_type
from tfbridge.dialects.tf.types import type_of
from tfbridge.errors import InvalidInput, Unsupported
from tfbridge.export.staging import Stager
from tfbridge.export.wide_call import call_wide
from tfbridge.formats.stored_model import StoredSignature
from tfbridge.ir import Array, DenseElements, Shape, TensorType
from tfbridge.ir.types import shapes_compatible
from tfbridge.runtime.function import Function
from tfbridge.runtime.inputs import as_tensor, completed
from tfbridge.runtime.store import uninitialized

UPDATES = f"{HIDDEN}updates"
"""The output that holds the new values of the variables that a signature writes."""

Fixed = tuple[DenseElements | None, ...]
"""For each argument, its value if that decides a shape."""


class JaxFunction:
    """`function(params, **inputs)` gives a dictionary of outputs."""

    def __init__(self, name: str, signature: StoredSignature, function: Function) -> None:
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
            if each.kind == "weight" and each.is_static
        }
        # JAX remembers a trace for each set of shapes.
        self._jitted = jax.jit(self._staged, static_argnums=0)

    def current_params(self) -> dict[str, jax.Array]:
        return {
            each.name: jnp.asarray(self._stored(each.name))
            for each in self._arguments
            if each.kind != "input" and each.name not in self._constants
        }

    def _stored(self, name: str) -> Array:
        store = self._context.weights.store
        with store.lock:
            if store.type(name.removeprefix(INITIALIZED)) is None:
                self._context.initialize()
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
        results = self._jitted(fixed, *(v for v in values if not isinstance(v, DenseElements)))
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

    def _staged(self, fixed: Fixed, *arrays: jax.Array) -> list[jax.Array]:
        return call_wide(partial(self._interpret, fixed), *arrays)

    def _interpret(self, fixed: Fixed, *arrays: jax.Array) -> list[jax.Array]:
        given = iter(arrays)
        values: list[Any] = [
            next(given).astype(type.dtype) if known is None else known.array
            for known, type in zip(fixed, self._types, strict=True)
        ]
        bindings = [
            TensorType(_fixed_sizes(value.shape), type.element) if known is None else known
            for known, value, type in zip(fixed, values, self._types, strict=True)
        ]
        with jax.core.eval_context():
            module = with_static_shapes(self._flattened, bindings, self._context.options.device)
        return Stager(func.main_of(module))(values)


def named_results(
    results: Sequence[Any], outputs: Sequence[str], updates: Sequence[str]
) -> dict[str, Any]:
    """`results` are the outputs, and then the new values of variables."""
    named: dict[str, Any] = dict(zip(outputs, results, strict=False))
    if updates:
        named[UPDATES] = dict(zip(updates, results[len(outputs) :], strict=True))
    return named


def _fixed_sizes(shape: Sequence[object]) -> Shape:
    """With None for each symbol."""
    return tuple(size if isinstance(size, int) else None for size in shape)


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
    shape = _fixed_sizes(value.shape)
    if not is_alike or not shapes_compatible(shape, type.shape):
        given = spell_dtype(value.dtype) + spell_shape(shape)
        raise InvalidInput(f"{what} must be {spell_type(type)}, but is {given}")
    return value
