"""Exporting a function as StableHLO that needs nothing of ours to run."""

from __future__ import annotations

import contextlib
import io
import itertools
import json
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from jax.extend.mlir.dialects import stablehlo

from tfbridge import files
from tfbridge.compiler.driver import specialize
from tfbridge.compiler.plans import Argument, Plan
from tfbridge.compiler.progress import announce
from tfbridge.compiler.running import run_passes
from tfbridge.dialects import func
from tfbridge.dialects.stablehlo.builder import HloBuilder
from tfbridge.dialects.tf.names import ALIASING_OUTPUT
from tfbridge.dialects.tf.types import type_of
from tfbridge.dialects.tfbridge import NAME, refuse_assumptions
from tfbridge.errors import Unsupported
from tfbridge.export.failures import guarded
from tfbridge.export.jax_export import (
    input_specs,
    polymorphic_module,
    serialized,
    spec_of,
)
from tfbridge.export.jax_function import named_results
from tfbridge.export.open_sizes import Inputs, Sized, bounds_of, open_inputs
from tfbridge.export.size_solving import with_named_sizes
from tfbridge.export.staging import Stager
from tfbridge.formats.real_mlir import RealModule, real_context, run_real_passes, to_real
from tfbridge.ir import Array, IntAttr, Operation, i32
from tfbridge.kernels.tracing import kernel_settings
from tfbridge.runtime.compiled import CompiledFunction
from tfbridge.runtime.preparation import Preparation

SIZES = "tfbridge.sizes"
"""On an argument with open sizes: their names, as in `b,224,224,3`."""

Format = Literal["text", "artifact", "exported"]

# Readers go back further, but JAX itself promises compatibility for this long.
_DEFAULT_AGE = stablehlo.StablehloCompatibilityRequirement.WEEK_12


@dataclass
class Export:
    """An exported program with its weights, ready to be written."""

    program: bytes
    weights: dict[str, Array]
    inputs: Inputs
    """With a name for each open size."""

    def write(self, path: Path, weights_path: Path) -> None:
        contents = {path: self.program}
        if self.weights:
            order = {"arguments": json.dumps(list(self.weights))}
            contents[weights_path] = safetensors.numpy.save(self.weights, order)
        files.write_together(contents)


class _Resident(NamedTuple):
    """An argument that is no input."""

    value: Array
    key: str | None
    """Its name in the file of weights. None embeds it in the program."""


@dataclass(frozen=True)
class Exporter:
    """Turns a function into StableHLO that runs without tfbridge."""

    function: CompiledFunction
    outputs: Sequence[str]
    format: Format = "text"
    version: str | None = None
    """Of StableHLO, for an artifact."""
    embed_weights: bool = True
    tune_for: str = ""

    def export(self, inputs: Inputs) -> Export:
        names = list(inputs)
        for argument in self.function.interface.arguments:
            if argument.is_static and argument.kind == "input":
                name = names[int(argument.name)]
                if isinstance(inputs[name], Sized):
                    advice = f"fix it with --input {name}=FILE"
                    raise Unsupported(f"the input '{name}' decides a shape; {advice}")
        # Trials need only find faults, so the weights and the writing wait for the winner.
        named, module, plan = with_named_sizes(inputs, partial(self._built, {}))
        announce("preparing weights")
        residents = self._residents(plan)
        announce("writing")
        if self.format == "exported":
            program = self._as_exported(func.main_of(module), plan, named, residents)
        else:
            self._arrange(func.main_of(module), plan, named, residents)
            run_passes(module, "tfbridge-checks-to-nan")
            is_text = self.format == "text"
            program = _as_text(module) if is_text else _as_artifact(module, self.version)
        weights = {key: value for value, key in residents.values() if key}
        return Export(program, weights, named)

    def _built(
        self, specialized: dict[Hashable, tuple[Operation, Plan]], inputs: Inputs
    ) -> tuple[Inputs, Operation, Plan]:
        """The module is StableHLO, except for the format that JAX itself lowers.

        The passes do not see the names of sizes, so trials that differ in those share their work.
        """
        is_traced = bool(open_inputs(inputs)) or self.format == "exported"
        types = tuple(each.type for each in inputs.values() if isinstance(each, Sized))
        if types not in specialized:
            specialized[types] = self._specialized(inputs, is_traced)
        module, plan = specialized[types]
        if not is_traced:
            return inputs, module, plan
        announce("tracing the kernels")
        main = func.main_of(module)
        traced, specs = self._traced(main, plan), _specs(main, plan, inputs)
        if self.format != "exported":
            return inputs, polymorphic_module(traced, specs, bounds_of(inputs)), plan
        with kernel_settings():
            jax.eval_shape(traced, *specs)
        return inputs, module, plan

    def _specialized(self, inputs: Inputs, is_traced: bool) -> tuple[Operation, Plan]:
        function, context = self.function, self.function.context
        given = [each.type if isinstance(each, Sized) else each for each in inputs.values()]
        module, plan, constants = specialize(
            function.flattened,
            function.bindings(given),
            context.options,
            self.tune_for,
            for_export=True,
            lower=not is_traced,
        )
        context.weights.add_constants(constants)
        main = func.main_of(module)
        if context.options.checks:
            plan = self._with_old_state(main, plan)
        if is_traced:
            run_passes(main, "tfbridge-fence-simplifications")
        else:
            refuse_assumptions(main)
        return module, plan

    def _with_old_state(self, main: Operation, plan: Plan) -> Plan:
        """A failed call gives back even the variables that it would have only overwritten."""
        arguments, store = list(plan.arguments), self.function.context.weights.store
        present = {each.name for each in arguments if each.kind == "state"}
        written = main.body.terminator.operands[len(self.outputs) :]
        for name, new in zip(self._updates, written, strict=True):
            if name not in present and store.type(name) is new.type:
                arguments.append(Argument("state", name))
                func.add_argument(main, new.type)
        return plan._replace(arguments=arguments)

    def _traced(self, main: Operation, plan: Plan) -> Callable[..., list[jax.Array]]:
        """A JAX function of the plan's arguments."""
        stager = Stager(main, self.function.context.options.checks)

        def traced(*arguments: Any, fits: jax.Array | None = None) -> list[jax.Array]:
            pairs = zip(plan.arguments, arguments, strict=True)
            state = {each.name: value for each, value in pairs if each.kind == "state"}
            results, passed = stager(arguments)
            # Even with no checks: at other sizes, a result could be wrong for valid inputs.
            if fits is not None:
                passed = fits if passed is None else passed & fits
            return guarded(results, passed, [state.get(name) for name in self._updates])

        return traced

    def _residents(self, plan: Plan) -> dict[Argument, _Resident]:
        weights, preparation = self.function.context.weights, Preparation(plan.preparation)
        residents, numbers = {}, itertools.count()
        for each in plan.arguments:
            if each.kind == "input":
                continue
            if each.kind == "derived":
                label = preparation.inputs(each.name)[0]
                value = preparation.compute(each.name, weights.on_host)
            else:
                label, value = each.name, weights.on_host(each.name)
            is_embedded = self.embed_weights and each.kind != "state"
            # The number makes the order of the keys that of the arguments.
            key = None if is_embedded else f"{next(numbers):05}/{label}"
            residents[each] = _Resident(np.array(value, order="C"), key)
        return residents

    def _arrange(
        self, main: Operation, plan: Plan, inputs: Inputs, residents: Mapping[Argument, _Resident]
    ) -> None:
        """`main` then takes the inputs and the weights, and gives the outputs and the new state."""
        block, b, updates = main.body, HloBuilder.at_start(main.body), self._updates
        used = dict(zip(plan.arguments, block.arguments, strict=True))
        by_position = {int(each.name): used[each] for each in used if each.kind == "input"}
        arguments, marks = [], list[dict[str, object]]()
        for position, (name, given) in enumerate(inputs.items()):
            if isinstance(given, Sized):
                arguments.append(by_position.get(position) or block.add_argument(given.type))
                marks.append({NAME: name} | ({} if given.type.is_static else {SIZES: given.text}))
            elif fixed := by_position.get(position):
                fixed.replace_uses(b.constant(given, fixed.type))
        for each, (value, key) in residents.items():
            if key is None:
                used[each].replace_uses(b.constant(value, used[each].type))
                continue
            arguments.append(used[each])
            marks.append({NAME: key})
            number = len(self.outputs) + updates.index(each.name) if each.kind == "state" else None
            if number is not None and block.terminator.operands[number].type is used[each].type:
                marks[-1][ALIASING_OUTPUT] = IntAttr(number, i32)
        block.set_arguments(arguments)
        func.refresh_type(main)
        func.set_argument_attributes(main, marks)
        func.set_result_attributes(main, [{NAME: name} for name in (*self.outputs, *updates)])

    def _as_exported(
        self, main: Operation, plan: Plan, inputs: Inputs, residents: Mapping[Argument, _Resident]
    ) -> bytes:
        """It is called as `as_jax` is, with the file of weights for parameters if there is one."""
        names, traced = list(inputs), self._traced(main, plan)
        keys = {each.name: key for each, (_, key) in residents.items() if key}

        def argument(each: Argument, given: Mapping[str, Any], weights: Mapping[str, Any]) -> Any:
            if each.kind == "input":
                return given.get(name := names[int(each.name)], inputs[name])
            value, key = residents[each]
            return weights[key] if key else jnp.asarray(value)

        def call(weights: Mapping[str, Any] = {}, /, **given: Any) -> dict[str, Any]:
            results = traced(*(argument(each, given, weights) for each in plan.arguments))
            written = [keys.get(name, name) for name in self._updates]
            return named_results(results, self.outputs, written)

        weights = {key: spec_of(type_of(value)) for value, key in residents.values() if key}
        return serialized(call, [weights] if weights else [], input_specs(inputs))

    @property
    def _updates(self) -> Sequence[str]:
        return self.function.interface.updates


def _specs(main: Operation, plan: Plan, inputs: Inputs) -> list[jax.ShapeDtypeStruct]:
    named = input_specs(inputs)
    sized = {
        Argument("input", str(n)): named[name] for n, name in enumerate(inputs) if name in named
    }
    rows = zip(plan.arguments, main.body.argument_types, strict=True)
    return [sized[each] if each in sized else spec_of(type) for each, type in rows]


def _as_text(module: Operation) -> bytes:
    with real_context():
        return str(_real(module)).encode()


def _as_artifact(module: Operation, version: str | None) -> bytes:
    """Bytecode that any StableHLO from `version` on can read."""
    version = version or stablehlo.get_version_from_compatibility_requirement(_DEFAULT_AGE)
    with real_context(), contextlib.redirect_stderr(io.StringIO()):
        real = _real(module)
        try:
            return bytes(stablehlo.serialize_portable_artifact(real, version))
        except ValueError:
            known = f"{stablehlo.get_minimum_version()} to {stablehlo.get_current_version()}"
            raise Unsupported(
                f"cannot write the program for StableHLO {version}; "
                f"this jaxlib writes versions {known}, and an old one may lack an op"
            ) from None


def _real(module: Operation) -> RealModule:
    real = to_real(module)
    run_real_passes(real, "func.func(chlo-legalize-to-stablehlo)")
    return real
