"""Running a flattened function on JAX tracers, so that JAX finds TensorFlow's gradients."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NoReturn

import jax
import numpy as np

from tfbridge.compiler.driver import Flattened, flatten, with_static_shapes
from tfbridge.compiler.options import Options
from tfbridge.compiler.plans import Argument
from tfbridge.compiler.running import run_passes
from tfbridge.dialects import func, tf
from tfbridge.dialects.tf import calls, variables
from tfbridge.dialects.tf.custom_gradients import UNUSED, WRITTEN_VARIABLE, CustomGradient
from tfbridge.dialects.tf.types import type_of
from tfbridge.export.failures import guarded
from tfbridge.export.staging import Outcome, Stager
from tfbridge.ir import Builder, DenseElements, Operation, Shape, TensorType, Type, Value
from tfbridge.kernels.derivatives.registry import (
    held_constant,
    is_differentiable,
    run_differentiably,
    with_derivative,
)
from tfbridge.kernels.interpreter import run_op
from tfbridge.kernels.tracing import kernel_settings


class Differentiator:
    """Runs the functions of one model, and the gradient functions that they name."""

    def __init__(self, options: Options, import_function: Callable[[str], Operation]) -> None:
        """`import_function` gives a module whose `@main` calls a function of the library."""
        self._options = options
        self._import_function = import_function
        self._backward_function = cache(self._flatten_backward)

    def run(
        self, flattened: Flattened, values: Sequence[Any], state: Mapping[str, jax.Array]
    ) -> Outcome:
        """NumPy arrays among the values are constants. `state` has the variables it writes."""
        types = func.main_of(flattened.module).body.argument_types
        bindings = list(map(_binding, flattened.interface.arguments, values, types))
        with jax.core.eval_context():
            main = func.main_of(with_static_shapes(flattened, bindings, self._options.device))
            run_passes(main, "tfbridge-keep-nans, tfbridge-fence-simplifications")
        run = partial(self._run_op, _active_ops(main), state)
        return Stager(main, self._options.checks, run)(values)

    def _run_op(
        self,
        active: set[Operation],
        state: Mapping[str, jax.Array],
        op: Operation,
        operands: list[Any],
    ) -> list[Any]:
        if op not in active:
            return run_op(op, held_constant(operands))
        if gradient := CustomGradient.of(op):
            return self._customized(op, gradient, operands) + operands[gradient.outputs :]
        if op.name == "tf.PreventGradient" and is_differentiable(operands[0]):
            return with_derivative(operands, {0: operands[0]}, lambda *_: _prevent(op))
        results = run_differentiably(op, operands)
        variable = state.get(op.attributes.get(WRITTEN_VARIABLE, ""))
        if variable is not None and variable.shape == results[0].shape:
            return _with_derivative_of(jax.numpy.asarray(results[0]), variable)
        return results

    def _customized(
        self, op: Operation, gradient: CustomGradient, operands: list[Any]
    ) -> list[Any]:
        outputs = held_constant(operands[: gradient.outputs])
        targets = {n: operands[n] for n in gradient.targets if n != UNUSED}
        if not (targets := {n: each for n, each in targets.items() if is_differentiable(each)}):
            return outputs
        outputs = list(map(jax.numpy.asarray, outputs))
        if gradient.function:
            return self._with_backward(op, gradient, outputs, operands)
        if gradient.name == "Identity" and len(outputs) == len(gradient.targets) == 1:
            return _with_derivative_of(outputs[0], *targets.values())
        return with_derivative(outputs, targets, lambda *_: _refuse(op, gradient))

    def _with_backward(
        self, op: Operation, gradient: CustomGradient, outputs: list[Any], operands: list[Any]
    ) -> list[jax.Array]:
        """The stored function need not be linear, so only reverse mode can use it."""
        others = dict(list(enumerate(operands))[gradient.outputs :])
        traced = {n: each for n, each in others.items() if isinstance(each, jax.Array)}
        known = {n: each for n, each in others.items() if n not in traced}

        def backward(saved: dict[int, jax.Array], cotangents: list[jax.Array]) -> tuple[None, Any]:
            found = self._run_backward(op, gradient, known | saved | dict(enumerate(cotangents)))
            pulled: dict[int, Any] = dict.fromkeys(saved)
            for number, each in zip(gradient.targets, found, strict=False):
                if is_differentiable(target := saved.get(number)):
                    pulled[number] = _fitted(op, each, target)
            return None, pulled

        attached: Any = jax.custom_vjp(lambda outputs, _: outputs)
        attached.defvjp(lambda outputs, traced: (outputs, traced), backward)
        return list(attached(outputs, traced))

    def _run_backward(
        self, op: Operation, gradient: CustomGradient, given: Mapping[int, Any]
    ) -> list[jax.Array]:
        numbers = gradient.arguments
        elements = tuple(None if n == UNUSED else op.operands[n].type.element for n in numbers)
        flattened = self._backward_function(op, gradient.function, elements)
        with kernel_settings():
            return guarded(*self.run(flattened, [given[n] for n in numbers if n != UNUSED], {}))

    def _flatten_backward(
        self, op: Operation, name: str, elements: Sequence[Type | None]
    ) -> Flattened:
        """Its `@main` takes a tensor for each element type that is given."""
        module = self._import_function(name)
        main = func.main_of(module)
        declared, b = list(main.body.arguments), Builder.at_start(main.body)
        if len(declared) != len(elements):
            raise op.error(f"cannot call its gradient '{name}', which takes other arguments")
        for argument, element in zip(declared, elements, strict=True):
            if element is None:
                value = tf.constant(b, 0, argument.type.element)
            else:
                value = func.add_argument(main, TensorType(None, element))
            argument.replace_uses(calls.cast(b, _passed_as(b, value, argument.type), argument.type))
        func.erase_arguments(main, range(len(declared)))
        flattened = flatten(module, keep_gradient_marks=True)
        arguments, updates = flattened.interface
        if updates or any(each.kind != "input" for each in arguments):
            raise op.error(f"cannot call its gradient '{name}', which has state of its own")
        return flattened


def fixed_sizes(shape: Sequence[object]) -> Shape:
    """With None for each symbol."""
    return tuple(size if isinstance(size, int) else None for size in shape)


def _binding(argument: Argument, value: Any, type: Type) -> TensorType | DenseElements:
    if argument.is_static and isinstance(value, np.ndarray) and value.dtype != object:
        return DenseElements(value, type_of(value))
    return TensorType(fixed_sizes(value.shape), type.element)


def _passed_as(b: Builder, value: Value, type: Type) -> Value:
    """The value, or a variable that holds it."""
    if not tf.is_resource(type):
        return value
    variable = variables.local_variable(b, value.type)
    variables.assign(b, variable, value)
    return variable


def _active_ops(function: Operation) -> set[Operation]:
    """The ops that a gradient of the results may reach.

    JAX differentiates forwards, and would fail on an op that TensorFlow never comes to.
    """
    active, pending = set(), [function.body.terminator]
    while pending:
        if (op := pending.pop()) in active:
            continue
        active.add(op)
        pending += [region.entry.terminator for region in op.regions]
        gradient = CustomGradient.of(op)
        followed = op.operands[gradient.outputs :] if gradient else op.operands
        if op.name != "tf.StopGradient":
            pending += [each.op for each in followed if each.op and tf.has_gradient(each.type)]
    return active


def _with_derivative_of(value: jax.Array, source: jax.Array) -> list[jax.Array]:
    return with_derivative([value], {0: source}, lambda _, __, tangents: [tangents[0]])


def _fitted(op: Operation, gradient: jax.Array, target: Any) -> jax.Array:
    if gradient.shape != target.shape:
        shapes = f"{list(gradient.shape)} for an input of {list(target.shape)}"
        raise op.error(f"has a custom gradient that gives the shape {shapes}")
    return gradient.astype(target.dtype)


def _prevent(op: Operation) -> NoReturn:
    reason = tf.attribute(op, "message")
    raise op.error("forbids a gradient here", *([reason] if reason else []))


def _refuse(op: Operation, gradient: CustomGradient) -> NoReturn:
    raise op.error(
        f"has the custom gradient '{gradient.name}', but the file lacks it or what it uses",
        "save the model with tf.saved_model.SaveOptions(experimental_custom_gradients=True)",
    )
